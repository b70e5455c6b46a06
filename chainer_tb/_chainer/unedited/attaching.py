"""Gives every Trainer of a script our extensions as it is made, so that `load_npz` finds them.

Until the script has a Trainer or a writer, its own loop is watched.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, Iterator

import chainer
from chainer.training import Trainer

from ..._base.selection import Selection
from ..._base.warnings import WarnOnce, ignore_general_errors
from ..._record.curves import Curves
from ..compat import internals
from ..extensions.learning_report import LearningReport
from ..extensions.model_graph import ModelGraph
from ..extensions.non_finite_report import NonFiniteReport
from ..extensions.parameter_histograms import ParameterHistograms
from ..extensions.profile_report import ProfileReport
from ..extensions.tensorboard_report import TensorboardReport, TensorboardSink
from ..loops.loop_learning import how_to_ignore
from ..loops.loop_watch import LoopWatch
from ..trainer.failed_start import StartWatch
from ..trainer.log_follower import LogExtension, LogFollower
from ..trainer.loop import own_attributes
from ..trainer.settings import Settings
from ..trainer.throttle import Throttle
from ..trainer.triggers import Schedule
from .any_log import AnyLog
from .arguments import hparams_of
from .at_start import AtStart
from .own_writers import watch_writers
from .period import Period
from .run_names import FirstFreeFolder
from .saved_images import SavedImages

#: The attribute of a trainer that lists the extensions which `chainer-tb run` added.
ADDED = "_chainer_tb_added"


class _AddedReport(TensorboardReport):
    """Reads any log, and picks its own folder."""

    #: Snapshots then load with and without the command.
    default_name = "TensorboardReport"

    def __init__(self, settings: dict[str, Any], hparams: dict[str, Any]) -> None:
        everything, folder = Selection(None), FirstFreeFolder(tuple(settings["launch"]))
        curves = Curves(everything, "iteration", WarnOnce())
        sink = TensorboardSink(folder, curves, Settings(hparams, records=True), Throttle(None))
        follower = LogFollower(sink, AnyLog(settings["every"]), everything, enabled=None)
        LogExtension.__init__(self, follower)


def install(script: Any) -> None:
    """`script` is the start-up hook's `Script`."""
    make, extend = Trainer.__init__, Trainer.extend
    warn, settings = WarnOnce(), script.settings

    def get_hparams() -> dict[str, Any]:
        return hparams_of(script.parses, sys.argv[1:], warn)

    def attach(trainer: Trainer) -> None:
        loop.give_way()
        present = {type(extension) for extension in internals.extensions_of(trainer).values()}
        ours = list(_asked_for(settings))
        if not any(issubclass(kind, TensorboardReport) for kind in present):
            ours += [_AddedReport(settings, get_hparams()), ModelGraph()]
        ours.append(AtStart(settings, script.note_training))
        added = vars(trainer)[ADDED] = [each for each in ours if type(each) not in present]
        for extension in added:
            extend(trainer, extension)

    @functools.wraps(make)
    def make_and_attach(trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        make(trainer, *args, **kwargs)
        attach(trainer)

    @functools.wraps(extend)
    def give_way_and_extend(trainer: Trainer, extension: Any, *args: Any, **kwargs: Any) -> None:
        """The script's own extension replaces ours, under the name that it would have had."""
        for added in getattr(trainer, ADDED, ()):
            is_for_the_run = isinstance(added, (_AddedReport, ModelGraph))
            replaces_run = is_for_the_run and isinstance(extension, TensorboardReport)
            if replaces_run or isinstance(extension, type(added)):
                internals.remove_extension(trainer, added)
        extend(trainer, extension, *args, **kwargs)

    def unpickle_and_attach(trainer: Trainer, state: dict[str, Any]) -> None:
        vars(trainer).update(state)
        attach(trainer)

    Trainer.__init__, Trainer.extend = make_and_attach, give_way_and_extend
    # A pickle is what it would be without us, so it also loads under plain Python.
    Trainer.__getstate__, Trainer.__setstate__ = _state_without_ours, unpickle_and_attach
    chainer.Reporter.__getstate__ = own_attributes
    ignore_general_errors()
    loop = LoopWatch(script, get_hparams)
    watch_writers(script, loop, get_hparams)


def _asked_for(settings: dict[str, Any]) -> Iterator[chainer.training.Extension]:
    """The extensions that the command's flags add."""
    if settings["histograms"]:
        histograms = ParameterHistograms()
        histograms.trigger = Schedule(Period(settings["every"]))
        yield histograms
    if settings["profile"]:
        yield ProfileReport(trigger=Period(settings["every"]))
    if settings["non_finite"]:
        yield NonFiniteReport()
    if settings["learning"]:
        learning = LearningReport(ignore=settings["ignore"])
        learning.how_to_ignore = how_to_ignore
        yield learning
    if settings["images"]:
        yield SavedImages(settings["images"])


def _state_without_ours(trainer: Trainer) -> dict[str, Any]:
    watch = internals.extensions_of(trainer).get(StartWatch.name)
    state = internals.attributes_without(trainer, [*getattr(trainer, ADDED, ()), watch])
    state.pop(ADDED, None)
    return state
