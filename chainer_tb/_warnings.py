"""The one warning category, and saying a thing only once."""

from __future__ import annotations

import contextlib
import sys
import warnings
from typing import Callable, Hashable, Iterator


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


@contextlib.contextmanager
def sparing(error: BaseException | None) -> Iterator[None]:
    """Clean-up during `error`, if there is one: what fails in it must not replace `error`."""
    try:
        yield
    except (Exception, SystemExit) as later:
        if error is None:
            raise
        say(f"the clean-up after {type(error).__name__} failed as well: {later!r}")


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

    def forget(self) -> None:
        self._topics.clear()
