"""Where a run's time goes."""

from __future__ import annotations

from typing import Any

import chainer
from chainer.training import Trainer

from ..._record import snapshots
from ..diagnosis.profiler import Profiler
from ..trainer import log_follower
from ..trainer.triggers import Schedule, TriggerArgument
from .tensorboard_report import require_report


class ProfileReport(chainer.training.Extension):  # type: ignore[misc]
    """Charts how an iteration's time divides among the data, the update and each extension.

    The curves are under ``profile/``, with the update's parts, throughput, memory and CPU use. One
    line in the terminal names the bottleneck and the next step.

    Args:
        trigger: Ends a window.
        links: Also traces three updates function by function. The Text page ``profile/links``
            then has the time of each link, and `ModelGraph`'s graph can be coloured by time.

    Example::

        trainer.extend(chainer_tb.TensorboardReport())
        trainer.extend(chainer_tb.ProfileReport())
    """

    #: After the Evaluator, so that it counts in its own epoch, and before TensorboardReport.
    priority = log_follower.PRIORITY + 10

    def __init__(self, *, trigger: TriggerArgument = (1, "epoch"), links: bool = True) -> None:
        if links not in (True, False):
            raise TypeError(f"links must be True or False, not {links!r}.")
        self.trigger = Schedule(trigger)
        self._links = links
        self._saved: dict[str, Any] = {}
        self._profiler: Profiler | None = None

    def initialize(self, trainer: Trainer) -> None:
        report = require_report(trainer, self)
        if self._profiler is None or not self._profiler.is_running:
            self._profiler = Profiler(trainer, f"extensions/{report.name}", self._links)
            self._profiler.load(self._saved)

    def __call__(self, trainer: Trainer) -> None:
        if self._profiler is not None:
            self._profiler.close_window()

    def finalize(self) -> None:
        profiler, self._profiler = self._profiler, None
        if profiler is not None:
            profiler.loop.leave(profiler)
            self._saved = profiler.to_json()

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        if snapshots.is_saving(serializer):
            saved = self._saved if self._profiler is None else self._profiler.to_json()
            snapshots.save_state(serializer, saved)
        else:
            self._saved = snapshots.load_state(serializer)
            if self._profiler is not None:
                self._profiler.load(self._saved)
