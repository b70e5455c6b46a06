"""The model's graph in the Graphs dashboard."""

from __future__ import annotations

import chainer
from chainer.training import Trainer

from .._trainer import iterations, reporting
from .._trainer.tracing import Tracer
from .._trainer.triggers import every_iteration
from .._values.graph import GRAPH_KEY
from .._warnings import WarnOnce
from .tensorboard_report import TensorboardReport, require_reports


class ModelGraph(chainer.training.Extension):  # type: ignore[misc]
    """Traces the first update, and shows its forward functions nested by link.

    The model is neither edited nor run an extra time. A resumed run that already has its graph
    is not traced again.

    Example::

        trainer.extend(chainer_tb.TensorboardReport())
        trainer.extend(chainer_tb.ModelGraph())
    """

    trigger = staticmethod(every_iteration)
    #: First, so that the graph is in the inbox before anything takes a snapshot.
    priority = chainer.training.PRIORITY_WRITER + 100

    def __init__(self) -> None:
        self._trainer: Trainer = None
        self._reports: list[TensorboardReport] = []
        self._tracer: Tracer | None = None

    def initialize(self, trainer: Trainer) -> None:
        self._reports = require_reports(trainer, self)
        self._trainer = trainer
        iterations.watch(trainer, self)

    def __call__(self, trainer: Trainer) -> None:
        self._after_iteration(failed=False)

    def finalize(self) -> None:
        if self._trainer is not None:
            iterations.unwatch(self._trainer, self)

    def _before_iteration(self) -> None:
        if any(r._running and not r._open_run().has(GRAPH_KEY) for r in self._reports):
            self._tracer = Tracer(self._trainer).__enter__()
        else:
            self.finalize()

    def _after_iteration(self, failed: bool) -> None:
        tracer, self._tracer = self._tracer, None
        if tracer is None:
            return
        tracer.__exit__()
        if tracer.awaits_update():
            return  # The round before training, or an update that failed.
        self.finalize()
        if tracer.error is None and len(tracer.graph):
            reporting.report({GRAPH_KEY: tracer.graph})
        else:
            cause = repr(tracer.error or "the first update ran no Chainer function on this thread")
            WarnOnce()("graph", f"ModelGraph has no graph to show: {cause}.")
