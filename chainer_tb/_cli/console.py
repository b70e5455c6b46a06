"""Messages of one line each, above a progress line on a terminal."""

from __future__ import annotations

import contextlib
import shutil
import sys
from typing import TextIO


class Console:
    def __init__(self) -> None:
        self._has_progress = False

    def progress(self, text: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\x1b[K{_one_line(text)[:width]}", end="", file=sys.stderr, flush=True)
            self._has_progress = True

    def clear(self) -> None:
        if self._has_progress:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._has_progress = False

    def result(self, text: str) -> None:
        self.clear()
        _print(text, sys.stdout)

    def problem(self, level: str, subject: object, text: str) -> None:
        self.clear()
        _print(f"{level}: {subject}: {text}", sys.stderr)


def _print(text: str, stream: TextIO) -> None:
    """Neither a narrow encoding nor a closed pipe stops the conversion."""
    encoding = stream.encoding or "utf-8"
    line = _one_line(text).encode(encoding, "backslashreplace").decode(encoding)
    with contextlib.suppress(OSError):
        print(line, file=stream, flush=True)


def _one_line(text: str) -> str:
    """Paths and keys may hold line ends or terminal escapes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
