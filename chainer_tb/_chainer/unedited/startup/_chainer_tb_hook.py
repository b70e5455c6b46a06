"""Waits for a script to import Chainer, and notes its arguments until then.

It imports neither Chainer nor NumPy, since a script may set their environment variables first.
"""

from __future__ import annotations

import argparse
import atexit
import contextlib
import functools
import importlib
import importlib.machinery
import importlib.util
import json
import os
import sys
import warnings
from typing import Any, Iterator

_IMPORT_NOISE = (DeprecationWarning, PendingDeprecationWarning, ImportWarning)


def start(settings: dict[str, Any]) -> None:
    script = Script(settings)
    # The command may have been run from a checkout, which is not on the script's path.
    spec: Any = importlib.machinery.PathFinder.find_spec("chainer_tb", [settings["package_parent"]])
    package = sys.modules["chainer_tb"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    package.chainer_import.contexts.append(functools.partial(_attaching, script))
    script.watch_argparse()
    sys.meta_path.insert(0, package.chainer_import.ImportWrap("click.core", script.watching_click))


class Script:
    """What this process has done so far.

    Attributes:
        parses: One for each call of argparse or click.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.parses: list[Any] = []
        self._needs_no_hint = not (settings["is_rank_zero"] and settings["expects_trainer"])
        self._first_process = None
        if settings.pop("is_first", False):
            self._first_process = os.getpid()
            os.environ["CHAINER_TB_RUN"] = json.dumps(settings)
            atexit.register(self._say_if_nothing_trained)

    def watch_argparse(self) -> None:
        kind: Any = argparse.ArgumentParser
        parse, leave = kind.parse_known_args, kind.exit

        @functools.wraps(parse)
        def parse_and_note(parser: Any, args: Any = None, *more: Any, **kwargs: Any) -> Any:
            result = parse(parser, args, *more, **kwargs)
            words = list(args) if isinstance(args, (list, tuple)) else args
            self._note_parse(words, getattr(result[0], "__dict__", {}), result[1])
            return result

        @functools.wraps(leave)
        def note_and_leave(*args: Any, **kwargs: Any) -> None:
            self._needs_no_hint = True  # After --help, --version or a wrong argument.
            leave(*args, **kwargs)

        kind.parse_known_args, kind.exit = parse_and_note, note_and_leave

    @contextlib.contextmanager
    def watching_click(self) -> Iterator[None]:
        """Surrounds the import of click."""
        yield
        kind = sys.modules["click.core"].Command
        parse = kind.parse_args

        @functools.wraps(parse)
        def parse_and_note(command: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
            rest = parse(command, context, *args, **kwargs)
            is_group = hasattr(command, "get_command")  # It leaves the rest to a subcommand.
            self._note_parse(None, context.params, [] if is_group else rest)
            return rest

        kind.parse_args = parse_and_note

    def _note_parse(self, words: Any, values: dict[str, Any], rest: list[str]) -> None:
        parses = importlib.import_module("chainer_tb._base.parses")
        with contextlib.suppress(OSError):  # The working directory may be deleted.
            self.parses.append(parses.Parse.of(words, values, rest))

    def note_training(self) -> None:
        """A child process tells the first one through a file."""
        self._needs_no_hint = True
        if os.getpid() != self._first_process and self.settings["is_rank_zero"]:
            with contextlib.suppress(OSError):
                open(self.settings["child_trained"], "x").close()

    def _say_if_nothing_trained(self) -> None:
        if os.getpid() != self._first_process:
            return
        with contextlib.suppress(OSError):
            os.remove(self.settings["child_trained"])
            return
        if not (self._needs_no_hint or hasattr(sys, "last_value")):  # Set by an uncaught exception.
            sys.stderr.write("chainer_tb: no Trainer ran, and no optimizer made an update.\n")


@contextlib.contextmanager
def _attaching(script: Script) -> Iterator[None]:
    """Surrounds the import of Chainer, and then gives its Trainers our extensions.

    Under ``-W error``, what our dependencies deprecate must not stop the script. `catch_warnings`
    would also drop the filters that NumPy adds as it is imported.
    """
    filters: Any = warnings.filters
    ours = [("ignore", None, kind, None, 0) for kind in _IMPORT_NOISE]
    filters[:0] = ours
    try:
        yield
        importlib.import_module("chainer_tb._chainer.unedited.attaching").install(script)
    finally:
        filters = warnings.filters
        filters[:] = [each for each in filters if not any(each is added for added in ours)]
