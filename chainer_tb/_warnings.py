"""The one warning category, and saying a thing only once."""

from __future__ import annotations

import contextlib
import sys
import warnings
from typing import Callable, Hashable


class ChainerTBWarning(UserWarning):
    """Something could not be written, and training went on without it.

    Example:
        To stop training instead::

            warnings.simplefilter("error", chainer_tb.ChainerTBWarning)
    """


def say(message: str) -> None:
    """Prints one line. The output may go to a full disk, which must not stop training."""
    with contextlib.suppress(OSError):
        print(f"chainer_tb: {message}", file=sys.stderr)


def _warn(message: str) -> None:
    warnings.warn(message, ChainerTBWarning, stacklevel=3)


class WarnOnce:
    """Passes on the first message about each topic."""

    def __init__(self, emit: Callable[[str], None] = _warn) -> None:
        self._emit = emit
        self._topics: set[Hashable] = set()

    def __call__(self, topic: Hashable, message: str) -> None:
        if topic not in self._topics:
            self._topics.add(topic)
            self._emit(message)
