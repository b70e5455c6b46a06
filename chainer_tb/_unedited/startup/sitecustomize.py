"""Runs as Python starts, in a script under `chainer-tb run` and in that script's own children.

It imports neither Chainer nor NumPy, since a script may set their environment variables first.
"""

import argparse
import atexit
import functools
import importlib
import importlib.util
import json
import os
import sys
from typing import Any, List

_settings = json.loads(os.environ.get("CHAINER_TB_RUN", "{}"))
_namespaces: List[Any] = []
_trainers_run: List[bool] = []


class _OnImport:
    """Takes the first import of Chainer, or of chainer_tb, and makes both."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        is_ours = name in ("chainer", "chainer_tb")
        return importlib.util.spec_from_loader(name, self) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, stand_in: Any) -> None:
        sys.meta_path.remove(self)
        del sys.modules[stand_in.__name__]  # Python returns the module that takes its place.
        if importlib.util.find_spec("chainer_tb") is None:
            sys.path.append(_settings["package_parent"])
        attaching = importlib.import_module("chainer_tb._unedited.attaching")
        attaching.install(_settings, _namespaces, _trainers_run)


def _note_arguments() -> None:
    parse = argparse.ArgumentParser.parse_known_args

    @functools.wraps(parse)
    def noting(*args: Any, **kwargs: Any) -> Any:
        result = parse(*args, **kwargs)
        _namespaces.append(result[0])
        return result

    argparse.ArgumentParser.parse_known_args = noting  # type: ignore[method-assign]


def _say_if_no_trainer_ran(process: int) -> None:
    if not _trainers_run and os.getpid() == process and _settings["is_rank_zero"]:
        sys.stderr.write(
            "chainer_tb: no Trainer ran in the script's process. A loop of your own can write "
            "through chainer_tb.Writer.\n"
        )


def _run_the_hidden_one() -> None:
    """This file hides the environment's own sitecustomize."""
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__) is not None:
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    if _settings.get("prefix") == sys.prefix:
        sys.meta_path.insert(0, _OnImport())
        _note_arguments()
        if _settings.pop("is_first", False):
            os.environ["CHAINER_TB_RUN"] = json.dumps(_settings)
            atexit.register(_say_if_no_trainer_ran, os.getpid())
    _run_the_hidden_one()
