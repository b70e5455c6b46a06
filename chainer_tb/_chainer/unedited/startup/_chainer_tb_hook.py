"""Waits for a script to import Chainer, and notes its arguments until then.

It imports neither Chainer nor NumPy, since a script may set their environment variables first.
"""

from __future__ import annotations

import argparse
import atexit
import contextlib
import copy
import functools
import importlib
import importlib.machinery
import importlib.util
import json
import os
import sys
import warnings
from typing import Any

_IMPORT_NOISE = (DeprecationWarning, PendingDeprecationWarning, ImportWarning)


def start(settings: dict[str, Any]) -> None:
    script = Script(settings)
    sys.meta_path.insert(0, _OnImport(script))
    script.watch_argparse()


class Script:
    """What this process has done so far.

    Attributes:
        parses: For each call of argparse: the words that it was given, or None for the command
            line, then its result and the working directory.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.parses: list[tuple[Any, Any, str]] = []
        self._needs_no_hint = not (settings["is_rank_zero"] and settings["expects_trainer"])
        self._first_process = None
        if settings.pop("is_first", False):
            self._first_process = os.getpid()
            os.environ["CHAINER_TB_RUN"] = json.dumps(settings)
            atexit.register(self._say_if_no_trainer_ran)

    def watch_argparse(self) -> None:
        kind: Any = argparse.ArgumentParser
        parse, leave = kind.parse_known_args, kind.exit

        @functools.wraps(parse)
        def parse_and_note(parser: Any, args: Any = None, *more: Any, **kwargs: Any) -> Any:
            result = parse(parser, args, *more, **kwargs)
            words = list(args) if isinstance(args, (list, tuple)) else args
            with contextlib.suppress(OSError):  # The working directory may be deleted.
                self.parses.append((words, result[0], os.getcwd()))
            return result

        @functools.wraps(leave)
        def note_and_leave(*args: Any, **kwargs: Any) -> None:
            self._needs_no_hint = True  # After --help, --version or a wrong argument.
            leave(*args, **kwargs)

        kind.parse_known_args, kind.exit = parse_and_note, note_and_leave

    def note_trainer(self) -> None:
        """A child process tells the first one through a file."""
        self._needs_no_hint = True
        if os.getpid() != self._first_process and self.settings["is_rank_zero"]:
            with contextlib.suppress(OSError):
                open(self.settings["child_trained"], "x").close()

    def _say_if_no_trainer_ran(self) -> None:
        if os.getpid() != self._first_process:
            return
        with contextlib.suppress(OSError):
            os.remove(self.settings["child_trained"])
            return
        if not (self._needs_no_hint or hasattr(sys, "last_value")):  # Set by an uncaught exception.
            sys.stderr.write(
                "chainer_tb: no Trainer ran. A loop of your own can write through "
                "chainer_tb.Writer.\n"
            )


class _OnImport:
    """Takes the first import of Chainer, or of chainer_tb, and makes both."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """The module's real spec, since a script may only be asking where Chainer is."""
        if name not in ("chainer", "chainer_tb"):
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        specs = (each.find_spec(name, path, target) for each in others)
        spec: Any = next(filter(None, specs), None)
        if spec is None and name == "chainer_tb":  # The command was run from a checkout.
            parent = [self._script.settings["package_parent"]]
            spec = importlib.machinery.PathFinder.find_spec(name, parent)
        if spec is not None and spec.loader is not None:
            spec.loader = copy.copy(spec.loader)
            spec.loader.exec_module = self._import_both
        return spec

    def _import_both(self, stand_in: Any) -> None:
        name = stand_in.__name__
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            sys.modules.pop(name, None)  # Python returns the module that takes its place.
            if importlib.util.find_spec("chainer_tb") is None:
                sys.path.append(self._script.settings["package_parent"])
            _import_quietly("chainer_tb._chainer.unedited.attaching").install(self._script)
        vars(stand_in).update(vars(sys.modules[name]))


def _import_quietly(name: str) -> Any:
    """Under ``-W error``, what our dependencies deprecate must not stop the script.

    `catch_warnings` would also drop the filters that NumPy adds as it is imported.
    """
    filters: Any = warnings.filters
    ours = [("ignore", None, kind, None, 0) for kind in _IMPORT_NOISE]
    filters[:0] = ours
    try:
        return importlib.import_module(name)
    finally:
        filters = warnings.filters
        filters[:] = [each for each in filters if not any(each is added for added in ours)]
