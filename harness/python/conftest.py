"""Tests of the installed wheel. Each runs Python in a folder of its own, on the stand-in for the driver."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent
STANDIN = HERE.parent / "standin"


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lib")
    builds = {
        "libcuda.so.1": ["cuda.c", "-Wl,-soname,libcuda.so.1"],
        "libnvidia-ml.so.1": ["nvml.c"],
        "libc10.so": ["followed/c10.c", "-DPROFILER"],
        "libc10_cuda.so": ["followed/c10.c", f"-L{folder}", "-lc10", "-l:libcuda.so.1"],
    }
    for name, arguments in builds.items():
        subprocess.run(["cc", "-shared", "-fPIC", "-I.", "-o", folder / name, *arguments], cwd=STANDIN, check=True)
    (folder / "libcuda.so").symlink_to("libcuda.so.1")
    return folder


class Project:
    def __init__(self, folder, libraries):
        self.folder = folder
        packages = folder / "site-packages"
        shutil.copytree(STANDIN / "followed", packages)
        shutil.copy(HERE / "gpu.py", packages)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("MEMBACK", "PYTEST"))}
        self.env.pop("CUDA_VISIBLE_DEVICES", None)
        self.env.update(LD_LIBRARY_PATH=str(libraries), STANDIN_CARDS=str(folder / "cards"), PYTHONPATH=str(packages))
        self.env.update(MEMBACK_LOCK_DIR=str(folder / "locks"), COLUMNS="200")

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def run(self, *command, exits=0):
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=120)
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout + done.stderr

    def script(self, text, exits=0):
        self.write("a.py", text)
        return self.run(sys.executable, "a.py", exits=exits)

    def pytest(self, text, *options, exits=0):
        self.write("test_a.py", text)
        return self.run(sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-ra", *options, exits=exits)


@pytest.fixture
def project(tmp_path, libraries):
    return Project(tmp_path, libraries)


@pytest.fixture
def project_with_no_gpu(project):
    project.env["MEMBACK_DEVICE"] = "sim"
    return project
