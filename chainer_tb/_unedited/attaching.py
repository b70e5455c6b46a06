"""Gives every Trainer of a script our extensions as it is made, so that `load_npz` finds them."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import time
from typing import Any

import chainer
from chainer.training import Trainer

from .._compat import internals
from .._dashboards.hparams import plain_hparams
from .._extensions.model_graph import ModelGraph
from .._extensions.non_finite_report import NonFiniteReport
from .._extensions.parameter_histograms import ParameterHistograms
from .._extensions.profile_report import ProfileReport
from .._extensions.tensorboard_report import TensorboardReport
from .._server.server import launch
from .._trainer.log_follower import is_rank_zero
from .._trainer.triggers import every_iteration
from .._warnings import WarnOnce, say
from .any_log import AnyLog
from .run_names import NumberedRuns

#: The attribute of a trainer that lists the extensions which we added.
_ADDED = "_chainer_tb_added"
#: The extension that each flag of the command adds.
_OPTIONAL = {
    "histograms": ParameterHistograms,
    "profile": ProfileReport,
    "non_finite": NonFiniteReport,
}


def install(settings: dict[str, Any], namespaces: list[Any], trainers_run: list[bool]) -> None:
    """`namespaces` gets each result of argparse. `trainers_run` gets an item for each run."""
    make, extend = Trainer.__init__, Trainer.extend
    warn = WarnOnce()

    @functools.wraps(make)
    def make_and_attach(trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        make(trainer, *args, **kwargs)
        present = {type(extension) for extension in internals.extensions_of(trainer)}
        ours = [kind() for flag, kind in _OPTIONAL.items() if settings[flag]]
        if not any(issubclass(kind, TensorboardReport) for kind in present):
            report = TensorboardReport(
                log_report=AnyLog(),
                tensorboard_out=NumberedRuns(tuple(settings["launch"])),
                hparams=_hparams(namespaces, warn),
                enabled=None if settings["is_rank_zero"] else False,
            )
            ours += [report, ModelGraph()]
        added = vars(trainer)[_ADDED] = [each for each in ours if type(each) not in present]
        for extension in (*added, _Start(settings, trainers_run, warn)):
            extend(trainer, extension)

    @functools.wraps(extend)
    def give_way_and_extend(trainer: Trainer, extension: Any, *args: Any, **kwargs: Any) -> None:
        """The script's own extension replaces ours, under the name that it would have had."""
        for added in getattr(trainer, _ADDED, ()):
            takes_graph = isinstance(extension, TensorboardReport) and type(added) is ModelGraph
            if takes_graph or isinstance(extension, type(added)):
                internals.remove_extension(trainer, added)
        extend(trainer, extension, *args, **kwargs)

    Trainer.__init__, Trainer.extend = make_and_attach, give_way_and_extend


def _hparams(namespaces: list[Any], warn: WarnOnce) -> dict[str, Any] | None:
    """A script may have several parsers. One argument that is too large costs only itself."""
    given = {k: v for each in namespaces for k, v in getattr(each, "__dict__", {}).items()}
    kept: dict[str, Any] = {}
    for name, value in given.items():
        try:
            kept = plain_hparams({**kept, name: value})
        except ValueError as error:
            warn(name, f"The argument {name!r} is left out of the hyperparameters: {error}")
    return kept if namespaces else None


class _Start(chainer.training.Extension):  # type: ignore[misc]
    """Notes that a Trainer runs, and starts TensorBoard for the first if that was asked for."""

    name = "chainer_tb_run"
    trigger = staticmethod(every_iteration)

    def __init__(self, settings: dict[str, Any], trainers_run: list[bool], warn: WarnOnce) -> None:
        self._settings = settings
        self._trainers_run = trainers_run
        self._warn = warn

    def initialize(self, trainer: Trainer) -> None:
        self._trainers_run.append(True)
        settings = self._settings
        if settings["view"] and settings["is_rank_zero"] and is_rank_zero(trainer):
            settings["view"] = False
            try:
                server = launch(trainer.out, **settings["server"])
            except (ImportError, RuntimeError) as error:
                self._warn("view", f"Training goes on without TensorBoard: {error}")
            else:
                say(f"TensorBoard is at {server.first_page}")
                atexit.register(_linger, os.getpid())

    def __call__(self, trainer: Trainer) -> None:
        pass


def _linger(process: int) -> None:
    """Someone at a terminal wants to look on. A batch job has to end."""
    if os.getpid() == process and sys.stdin is not None and os.isatty(0):
        say("the script has ended. Ctrl-C stops TensorBoard.")
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                time.sleep(60)
