"""Does GPU memory come back?

`assert_no_leak` calls a function again and again, and names the line that leaks. `account` says where memory is now.

pytest imports this in every run, so it loads nothing more until it is used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._account import Account
    from ._errors import CheckError, NoGpuError

__all__ = ["CheckError", "NoGpuError", "account", "assert_no_leak"]


def assert_no_leak(
    function: Callable[..., object],
    *,
    setup: Callable[[], object] | None = None,
    peak: int | str | None = None,
    rounds: int | None = None,
    timeout: float | str | None = None,
    ignore: str | Iterable[str] = (),
) -> dict[str, Any]:
    """Calls `function` until it is clear whether the GPU memory that it holds keeps growing.

    A warm-up and a bounded cache are no leak. An exception of the function's own passes through.

    Args:
        setup: Is called once, first. Its result is then the function's argument, unless it is None.
        peak: The most device memory that one call may add at once, in bytes or as text such as "2 GiB".
        rounds: The fewest calls, for a leak that is rare or a cache that is large.
        timeout: How long the calls may take, in seconds or as text such as "5min". The default is 60 s.
        ignore: Sites at which growth is meant. Each is a file, a "FILE:LINE", a function or a library.

    Returns:
        The report, with the keys that `memback call --format json` has.

    Raises:
        CheckError: If memory grows, if the peak is over its budget, or if there is no answer.
        NoGpuError: If the machine has no GPU. Test runners take that for a skip.
    """
    __tracebackhide__ = True
    from ._check import check

    return check(function, setup=setup, peak=peak, rounds=rounds, timeout=timeout, ignore=ignore).report_or_raise()


def account() -> Account:
    """Where this process's GPU memory is now, and what holds it.

    The process is recorded from the first call on, so a later account has the line of each buffer since then.

    Returns:
        A dictionary of the figures, which prints as text and shows as a table in a notebook.

    Raises:
        NoGpuError: If the machine has no GPU.
    """
    from ._account import take

    return take("now")


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext memback` records the notebook from then on, and adds `%%memback`."""
    from ._notebook import load

    load(shell)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'memback' has no attribute {name!r}")
    from . import _errors

    return getattr(_errors, name)
