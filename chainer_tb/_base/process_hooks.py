"""Cleaning up after a fork.

`import chainer_tb` loads this at once. Loaded later, it would miss an earlier fork.
"""

from __future__ import annotations

import os
import time
import weakref
from typing import Any, Callable, MutableMapping, TypeVar

#: When the script imported the package, which is usually near its start.
IMPORTED_AT = time.time()
_FIRST_PROCESS = os.getpid()
_Owner = TypeVar("_Owner")
_after_fork: MutableMapping[Any, Callable[[Any], object]] = weakref.WeakKeyDictionary()


def is_forked() -> bool:
    return os.getpid() != _FIRST_PROCESS


def after_fork(owner: _Owner, clean_up: Callable[[_Owner], object]) -> None:
    """Calls `clean_up(owner)` in every child that is forked while `owner` lives."""
    _after_fork[owner] = clean_up


def _clean_up_child() -> None:
    for owner, clean_up in list(_after_fork.items()):
        clean_up(owner)


if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(after_in_child=_clean_up_child)
