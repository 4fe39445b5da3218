"""The `memback` program as this process's judge. It is started for the first check, and serves all that follow."""

from __future__ import annotations

import atexit
import importlib
import json
import os
import subprocess
import sys
import sysconfig
from importlib import metadata
from typing import Any

from ._errors import CheckError, NoGpuError

Message = dict[str, Any]


def find_program() -> str:
    """The program that came with this package, which is not always on the path."""
    here = os.path.dirname(os.path.dirname(__file__))
    places = [os.path.join(here, "bin", "memback")]
    for distribution in metadata.distributions(name="memback", path=[here]):
        places += [str(file.locate()) for file in distribution.files or [] if file.name == "memback"]
    places.append(os.path.join(sysconfig.get_path("scripts"), "memback"))
    for place in places:
        if os.path.isfile(place):
            return place
    raise CheckError("memback has no answer: its program is missing, so install the package again")


class Judge:
    # The judge that is running, or why this machine can have none.
    current: Judge | None = None
    no_gpu: str | None = None
    gpu_is_required = False

    @classmethod
    def get(cls) -> Judge:
        if cls.current is None and cls.no_gpu is None:
            judge = Judge()
            cls.current = judge if judge.start() else None
        if cls.current:
            return cls.current
        if cls.gpu_is_required:
            raise CheckError(f"memback has no answer: a GPU is required, but {cls.no_gpu}")
        raise NoGpuError(f"memback has no GPU: {cls.no_gpu}")

    def __init__(self) -> None:
        # In a session of its own, Ctrl-C does not reach it. It ends when its input does.
        self.process = subprocess.Popen(
            [find_program(), "judge-for-python"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self.attached: Any = None
        # Whether it records between checks, for accounts.
        self.is_following = False

    def start(self) -> bool:
        """Loads the recorder into this process, and says whether there is a GPU to record."""
        try:
            message = self.receive()
            if message.get("do") == "attach":
                self.attached = attach(message["folder"])
                self.send({})
                message = self.receive()
        except BaseException:
            self.stop()
            raise
        if "ready" in message:
            return True
        self.stop()
        if "no_gpu" not in message:
            raise CheckError(f"memback has no answer: {message.get('no_answer') or message.get('mistake')}")
        Judge.no_gpu = message["no_gpu"].removeprefix("a real GPU is required, but ")
        Judge.gpu_is_required |= message["is_required"]
        return False

    def send(self, message: Message) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()
        except BrokenPipeError:
            # That shows when its answer is due.
            pass

    def receive(self) -> Message:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise CheckError(f"memback has no answer: its program has ended with status {self.process.wait()}")
        message: Message = json.loads(line)
        return message

    def stop(self) -> None:
        """The next check starts another."""
        if Judge.current is self:
            Judge.current = None
        if self.attached:
            self.attached.detach()
        self.process.kill()
        self.process.communicate()


def attach(folder: str) -> Any:
    """Imports the recorder from the folder to which the judge has unpacked it, afresh for each judge."""
    for name in [name for name in sys.modules if name.startswith("memback_")]:
        if "memback-hook-" in (getattr(sys.modules[name], "__file__", None) or ""):
            del sys.modules[name]
    sys.path.insert(0, folder)
    try:
        return importlib.import_module("memback_attached").Attached()
    finally:
        sys.path.remove(folder)


def forget_the_parents_judge() -> None:
    Judge.current = None


def stop_the_judge() -> None:
    if Judge.current:
        Judge.current.stop()


os.register_at_fork(after_in_child=forget_the_parents_judge)
atexit.register(stop_the_judge)
