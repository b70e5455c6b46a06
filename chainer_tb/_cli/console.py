"""Messages of one line each, above a progress line on a terminal."""

from __future__ import annotations

import argparse
import contextlib
import csv
import io
import os
import shutil
import sys
from typing import Callable, Iterable, TextIO

from .._base.cells import cell, escaped
from .._base.warnings import WarnOnce

_BAR = 24


class Console:
    def __init__(self) -> None:
        self.warn = WarnOnce(lambda message: self.note(f"warning: {message}"))
        self._has_progress = False

    def progress(self, text: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\x1b[K{printable(text)[:width]}", end="", file=sys.stderr, flush=True)
            self._has_progress = True

    def bar(self, done: int, total: int) -> None:
        self.progress(f"[{'#' * (_BAR * done // total):<{_BAR}}] {done}/{total} runs")

    def clear(self) -> None:
        if self._has_progress:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._has_progress = False

    def result(self, text: str) -> None:
        self._print(text, sys.stdout)

    def note(self, text: str) -> None:
        self._print(text, sys.stderr)

    def problem(self, level: str, subject: object, text: str) -> None:
        self.note(f"{level}: {subject}: {text}")

    def cell(self, value: object) -> str:
        """A file gets the text as it is. A terminal would obey its control characters."""
        return printable(cell(value)) if sys.stdout.isatty() else cell(value)

    def csv(self, rows: Iterable[Iterable[object]]) -> None:
        """In UTF-8, whatever the locale is."""
        self.clear()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        try:
            csv.writer(sys.stdout).writerows(rows)
            sys.stdout.flush()
        except OSError:
            # Python would try the rest again as it ends.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise

    def guard(
        self, work: Callable[[argparse.Namespace, Console], None], args: argparse.Namespace
    ) -> int:
        """The exit status of `work`. What the user can mend is one line, not a traceback."""
        try:
            work(args, self)
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:  # As in `| head`.
            pass
        except OSError as error:
            self.problem("error", error.filename or "the output", error.strerror or str(error))
            return 1
        except (ValueError, ModuleNotFoundError) as error:
            self.note(f"error: {error}")
            return 1
        finally:
            self.clear()
        return 0

    def _print(self, text: str, stream: TextIO) -> None:
        """A closed pipe does not stop a conversion."""
        self.clear()
        with contextlib.suppress(OSError):
            print(printable(text, stream), file=stream, flush=True)


def printable(text: str, stream: TextIO | None = None) -> str:
    """Paths and keys may hold line ends, terminal escapes, and what the encoding lacks."""
    encoding = (stream or sys.stdout).encoding or "utf-8"
    return escaped(text).encode(encoding, "backslashreplace").decode(encoding)
