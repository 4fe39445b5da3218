"""With a pytest that is too old for the plugin, the runs that do not use memback are untouched."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(int(pytest.__version__.partition(".")[0]) >= 7, reason="needs pytest 6")


def run(folder, test):
    (folder / "test_a.py").write_text(test)
    return subprocess.run([sys.executable, "-m", "pytest"], cwd=folder, capture_output=True, text=True)


def test_a_run_that_does_not_use_memback_passes(tmp_path):
    done = run(tmp_path, "def test_it(): assert True")
    assert (done.returncode, done.stderr) == (0, "")
    assert "1 passed" in done.stdout


@pytest.mark.parametrize("test", ["def test_it(memback): pass", "@pytest.mark.memback\ndef test_it(): pass"])
def test_a_run_that_uses_it_is_told_why_it_cannot(tmp_path, test):
    done = run(tmp_path, f"import pytest\n{test}")
    assert done.returncode != 0
    assert f"memback needs pytest 7 or later, and this is {pytest.__version__}" in done.stdout + done.stderr
