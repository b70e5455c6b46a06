"""`chainer-tb convert`. `view` converts in the same way."""

from __future__ import annotations

import argparse
import collections
import os
import signal
import time
from pathlib import Path
from typing import Callable

from .._base.files import stamps_in
from .._base.selection import Selection
from .._base.warnings import WarnOnce
from .._record.store.lock import BusyError
from .._view.logfiles.conversion import convert
from .._view.logfiles.discovery import ListFolder, Source, choose_run, find_sources, root_of
from .._view.logfiles.log_file import ARGS_NAMES
from .._view.logfiles.parsing import BadFileError, NotALogError
from . import options
from .console import Console

_OUTCOMES = ("converted", "unchanged", "skipped", "failed")
_PAUSE_SECONDS = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_conversion_options(parser)
    parser.add_argument("--follow", action="store_true", help="keep converting until Ctrl-C")
    parser.set_defaults(execute=lambda args: converting(args, _convert))


def add_conversion_options(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    text = "mirror the tree here instead of writing into it"
    parser.add_argument("--out", type=options.path, metavar="DIR", help=text)
    options.add_entries(parser)
    text = "the x axis (default: iteration)"
    parser.add_argument("--step", choices=["iteration", "epoch"], default="iteration", help=text)


def converting(
    args: argparse.Namespace, work: Callable[[argparse.Namespace, Converter, Console], int]
) -> int:
    """Gives `work` a converter, and ends with its summary, also after Ctrl-C."""
    console = Console()
    converter = Converter(args, console)
    # A job scheduler's SIGTERM should end as tidily as Ctrl-C.
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = work(args, converter, console)
    except KeyboardInterrupt:
        status = 0 if args.follow else 130
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    if converter.has_logs or args.command != "view":
        console.result(converter.summary())
    return status or int(converter.has_failed)


def _convert(args: argparse.Namespace, converter: Converter, console: Console) -> int:
    found = converter.convert_changed()
    if args.follow:
        converter.follow()
    elif not found:
        names = " or ".join(options.log_names(args))
        problem = f"no file is called {names}; see --log-name"
        console.problem("warning", root_of(args.paths), problem)
    return 0


class Converter:
    """Remembers each log's size and time, so that a later pass reads only what changed.

    It takes the arguments of `convert` or `view`.
    """

    def __init__(self, args: argparse.Namespace, console: Console) -> None:
        self._args, self._console = args, console
        self._names = Selection(options.log_names(args))
        self._selection = Selection(options.entries(args), "--entries")
        self._stamps: dict[Path, object] = {}
        self._outcomes: dict[Path, str] = {}
        self._warnings: dict[Path, WarnOnce] = {}

    @property
    def has_failed(self) -> bool:
        return "failed" in self._outcomes.values()

    @property
    def has_logs(self) -> bool:
        return any(outcome in _OUTCOMES for outcome in self._outcomes.values())

    def summary(self) -> str:
        counts = collections.Counter(self._outcomes.values())
        return ", ".join(f"{counts[outcome]} {outcome}" for outcome in _OUTCOMES)

    def convert_changed(self) -> int:
        """Makes one pass. Returns the number of logs that it found."""
        list_folder = ListFolder(self._fail_folder)
        sources = find_sources(self._args.paths, self._names, self._args.out, list_folder)
        for number, source in enumerate(sources, 1):
            stamp = stamps_in(source.log.parent, [source.log.name, *ARGS_NAMES])
            if self._stamps.get(source.log) != stamp:
                self._console.progress(f"[{number}/{len(sources)}] {source.log}")
                is_again = source.log in self._stamps
                self._stamps[source.log] = stamp
                outcome = self._convert(source, is_again)
                if (outcome, self._outcomes.get(source.log)) != ("unchanged", "converted"):
                    self._outcomes[source.log] = outcome
        self._console.clear()
        return len(sources)

    def follow(self, keep_going: Callable[[], bool] = lambda: True) -> None:
        while keep_going():
            time.sleep(_PAUSE_SECONDS)
            self.convert_changed()

    def _convert(self, source: Source, is_again: bool) -> str:
        log, console = source.log, self._console
        warn = self._warnings.setdefault(
            log, WarnOnce(lambda m: console.problem("warning", log, m))
        )
        try:
            folder = choose_run(source)
            if folder is None:
                return self._leave(log, "a training run wrote its events")
            changed = convert(source, folder, self._selection, self._args.step, warn, is_again)
        except BusyError:
            del self._stamps[log]
            return self._leave(log, "another process is writing its events")
        except NotALogError as error:
            return self._tell("failed" if source.is_named else "skipped", log, str(error))
        except BadFileError as error:
            return self._tell("failed", log, str(error))
        except MemoryError:
            return self._tell("failed", log, "there is not enough memory to read it")
        except OSError as error:
            if log.is_file() and os.access(log, os.R_OK):
                del self._stamps[log]  # The fault is the destination's, and may pass.
            return self._tell("failed", log, _describe(error, log))
        if changed and self._outcomes.get(log) != "converted":
            console.result(f"{log} -> {folder.path}")
        return "converted" if changed else "unchanged"

    def _leave(self, log: Path, cause: str) -> str:
        """`view` shows such a run all the same, so it has nothing to say or to count."""
        return "has events" if self._args.command == "view" else self._tell("skipped", log, cause)

    def _tell(self, outcome: str, path: Path, cause: str) -> str:
        if self._outcomes.get(path) != outcome:
            self._console.problem("error" if outcome == "failed" else outcome, path, cause)
        return outcome

    def _fail_folder(self, error: OSError) -> None:
        path = Path(error.filename)
        self._outcomes[path] = self._tell("failed", path, _describe(error, path))


def _describe(error: OSError, subject: Path) -> str:
    elsewhere = error.filename is not None and Path(error.filename) != subject
    return f"{error.strerror or error}{f': {error.filename}' if elsewhere else ''}"
