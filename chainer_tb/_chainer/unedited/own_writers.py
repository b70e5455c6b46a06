"""A script that has a writer of its own gets its arguments recorded there, and nothing else."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path
from typing import Any, Callable

from ..._record.dashboards.configuration import hparams_in
from ..._record.recorder import Recorder
from ..._record.writers import sharing
from ..._record.writers.shared_run import folders
from ..._record.writers.trial_folders import TrialNotes
from ..loops.loop_watch import LoopWatch
from .at_start import start_view


def watch_writers(script: Any, loop: LoopWatch, get_hparams: Callable[[], dict[str, Any]]) -> None:
    def note_writer(recorder: Recorder) -> None:
        if loop.is_ours_now():
            return
        script.note_training()
        loop.give_way(functools.partial(_write_if_open, recorder))
        if recorder.is_enabled:
            recorder.complete_hparams = functools.partial(with_arguments, recorder.folder)
            start_view(script.settings, [recorder.folder])

    def with_arguments(folder: Path, given: dict[str, Any] | None) -> dict[str, Any] | None:
        """If the script only adds a score to a run, the run keeps its hyperparameters."""
        arguments, stored = get_hparams(), hparams_in(folder)
        if given is not None or stored is None:
            return {**arguments, **(given or {})} if arguments else given
        is_training = loop.has_optimizer or arguments.keys() == stored.keys()
        return {**stored, **arguments} if is_training and not TrialNotes.read(folder) else None

    sharing.listeners.append(note_writer)
    for run in folders.runs():  # The script may have made one before it imported Chainer.
        note_writer(run.recorder)
    other = importlib.import_module("tensorboardX").SummaryWriter
    make = other.__init__

    @functools.wraps(make)
    def note_and_make(*args: Any, **kwargs: Any) -> None:
        script.note_training()
        loop.give_way(lambda values, step: None)
        make(*args, **kwargs)

    other.__init__ = note_and_make


def _write_if_open(recorder: Recorder, values: dict[str, Any], step: int) -> None:
    """A write would begin a new start in a run that the script has closed."""
    if recorder.has_begun():
        recorder.write(values, step)
