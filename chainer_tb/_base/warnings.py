"""The one warning category, and saying a thing only once."""

from __future__ import annotations

import contextlib
import sys
import warnings
from typing import Callable, Hashable, Iterator, Sequence

from .masking import mask


class ChainerTBWarning(UserWarning):
    """Something could not be written, and training went on without it.

    Example:
        To stop training instead::

            warnings.simplefilter("error", chainer_tb.ChainerTBWarning)
    """


def say(message: str) -> None:
    """Prints one line. The output may go to a full disk, which must not stop training."""
    with contextlib.suppress(OSError):
        print(f"chainer_tb: {mask(message)}", file=sys.stderr)


def listed(keys: Sequence[str]) -> str:
    """The first five keys, for a message, and how many more there are."""
    return ", ".join(map(repr, keys[:5])) + (f" and {len(keys) - 5} more" if keys[5:] else "")


@contextlib.contextmanager
def sparing(error: BaseException | None) -> Iterator[None]:
    """Clean-up during `error`, if there is one: what fails in it must not replace `error`."""
    try:
        yield
    except (Exception, SystemExit) as later:
        if error is None:
            raise
        say(f"the clean-up after {type(error).__name__} failed as well: {later!r}")


_ignores_general_errors = False


def ignore_general_errors() -> None:
    """From now on, a filter makes an error of our warning only if it names our category.

    An unedited script that runs under ``-W error`` has never heard of us.
    """
    global _ignores_general_errors
    _ignores_general_errors = True


def _warn(message: str) -> None:
    try:
        warnings.warn(message, ChainerTBWarning, stacklevel=3)
    except ChainerTBWarning:
        is_named = any(f[0] == "error" and f[2] is ChainerTBWarning for f in warnings.filters)
        if is_named or not _ignores_general_errors:
            raise
        say(message)


class WarnOnce:
    """Passes on the first message about each topic."""

    def __init__(self, emit: Callable[[str], None] = _warn) -> None:
        self._emit = emit
        self._topics: set[Hashable] = set()

    def __call__(self, topic: Hashable, message: str) -> None:
        if topic not in self._topics:
            self._topics.add(topic)
            self._emit(mask(message))

    def forget(self) -> None:
        self._topics.clear()


class KeptWarnings(WarnOnce):
    """Passes everything on to `warn`, and keeps the messages since the last `forget`."""

    def __init__(self, warn: WarnOnce) -> None:
        self.messages: list[str] = []
        self._warn = warn
        super().__init__(self.messages.append)

    def __call__(self, topic: Hashable, message: str) -> None:
        super().__call__(topic, message)
        self._warn(topic, message)

    def forget(self) -> None:
        super().forget()
        self.messages.clear()
