"""The account of this process now."""

from __future__ import annotations

import sys
from typing import Any

from ._check import TURN, Check
from ._errors import CheckError
from ._judge import Judge, Message


class Account(dict[str, Any]):
    """Prints as text, shows as a table in a notebook, and is a dictionary of the figures."""

    def __init__(self, data: dict[str, Any], text: str, html: str) -> None:
        super().__init__(data)
        self.text, self.html = text, html

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def names_of_cells() -> dict[str, str]:
    """IPython gives each cell's code the name of a file that does not exist."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    numbers = getattr(getattr(shell, "compile", None), "_filename_map", {})
    return {file: f"<cell {number}>" for file, number in numbers.items()}


def ask(judge: Judge, request: Message) -> Message:
    try:
        judge.send(request)
        while "do" in (message := judge.receive()):
            judge.attached.hold(message["size"])
            judge.send({})
    except BaseException:
        # After Ctrl-C, nobody knows whose turn it is to speak.
        judge.stop()
        raise
    return message


def follow() -> Judge:
    """Has the process recorded from now on, unless it is already."""
    if Check.current:
        raise CheckError("memback has no account within a check, which uses the recorder itself")
    judge = Judge.get()
    if not judge.is_following:
        ask(judge, {"follow": {}})
        judge.attached.tell_of_earlier_buffers()
        judge.is_following = True
    return judge


def take(occasion: str) -> Account:
    """The occasions are those of `Occasion` in present.rs."""
    with TURN:
        judge = follow()
        stocks = judge.attached.take_stock()
        if occasion != "before-a-cell":
            judge.attached.find_holders({})
        return Account(**ask(judge, {"account": {"occasion": occasion, "stocks": stocks, "cells": names_of_cells()}}))
