"""Forks, and the end of the process.

The package imports this at once. So it knows of a fork, and has its place among the exit handlers,
even before the modules that use it are loaded.
"""

from __future__ import annotations

import atexit
import os
import weakref
from typing import Any, Callable, MutableMapping, TypeVar

_FIRST_PROCESS = os.getpid()
_Owner = TypeVar("_Owner")
_after_fork: MutableMapping[Any, Callable[[Any], object]] = weakref.WeakKeyDictionary()
_at_exit: MutableMapping[Any, Callable[[Any], object]] = weakref.WeakKeyDictionary()


def is_forked() -> bool:
    return os.getpid() != _FIRST_PROCESS


def after_fork(owner: _Owner, clean_up: Callable[[_Owner], object]) -> None:
    """Calls `clean_up(owner)` in every child that is forked while `owner` lives."""
    _after_fork[owner] = clean_up


def at_exit(owner: _Owner, clean_up: Callable[[_Owner], object]) -> None:
    """The same at exit, after the handlers that a script has registered since it imported us."""
    _at_exit[owner] = clean_up


def _call_all(clean_ups: MutableMapping[Any, Callable[[Any], object]]) -> None:
    for owner, clean_up in list(clean_ups.items()):
        clean_up(owner)


atexit.register(_call_all, _at_exit)
if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(after_in_child=lambda: _call_all(_after_fork))
