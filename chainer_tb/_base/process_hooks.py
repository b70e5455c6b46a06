"""Cleaning up in a forked child, such as an iterator's worker."""

from __future__ import annotations

import os
from typing import Callable


def after_fork(clean_up: Callable[[], None]) -> None:
    """A decorator. Calls `clean_up` in every child that is forked from now on."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork.
        os.register_at_fork(after_in_child=clean_up)
