"""Cleaning up in a forked child, such as an iterator's worker."""

from __future__ import annotations

import os
from typing import Any, Callable, Iterable


def after_fork(objects: Iterable[Any], clean_up: Callable[[Any], object]) -> None:
    """Calls `clean_up` on each of `objects` in every child that is forked from now on."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork.
        os.register_at_fork(after_in_child=lambda: [clean_up(each) for each in list(objects)])
