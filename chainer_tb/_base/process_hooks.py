"""Cleaning up after a fork, and at exit.

`import chainer_tb` loads this at once. Loaded later, it would miss an earlier fork, and its exit
handler would run before the script's own.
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
    """Calls `clean_up(owner)` at exit, if `owner` still lives then."""
    _at_exit[owner] = clean_up


def _call_all(clean_ups: MutableMapping[Any, Callable[[Any], object]]) -> None:
    for owner, clean_up in list(clean_ups.items()):
        clean_up(owner)


atexit.register(_call_all, _at_exit)
if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(after_in_child=lambda: _call_all(_after_fork))
