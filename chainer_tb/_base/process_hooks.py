"""Forks, and the end of the process.

The package imports this at once. So it knows of a fork, and has its place among the exit handlers,
even before the modules that use it are loaded.
"""

from __future__ import annotations

import atexit
import os
from typing import Callable

_FIRST_PROCESS = os.getpid()
#: These are called at exit, after the handlers that a script registered since it imported us.
at_exit: list[Callable[[], None]] = []


def is_forked() -> bool:
    return os.getpid() != _FIRST_PROCESS


def after_fork(clean_up: Callable[[], None]) -> None:
    """A decorator. Calls `clean_up` in every child that is forked from now on."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork.
        os.register_at_fork(after_in_child=clean_up)


@atexit.register
def _exit() -> None:
    for handler in at_exit:
        handler()
