"""The model's graph in the Graphs dashboard."""

from __future__ import annotations

import chainer
from chainer.training import Trainer

from ..._base.warnings import WarnOnce
from ..._record.tfevents.contents import GRAPH_KEY
from ..tracing.hook import Hook
from ..tracing.links import LinkPaths
from ..tracing.tracer import Tracer
from ..trainer import reporting
from ..trainer.loop import Listener, ListeningExtension, Loop
from .tensorboard_report import require_report


class ModelGraph(ListeningExtension):
    """Traces the first update, and shows its forward functions nested by link.

    The model is neither edited nor run an extra time. A resumed run that already has its graph
    is not traced again.

    Example::

        trainer.extend(chainer_tb.TensorboardReport())
        trainer.extend(chainer_tb.ModelGraph())
    """

    #: First, so that the graph is in the inbox before anything takes a snapshot.
    priority = chainer.training.PRIORITY_WRITER + 100

    def initialize(self, trainer: Trainer) -> None:
        require_report(trainer, self)
        self._listener = _GraphListener(trainer)


class _GraphListener(Listener):
    priority = ModelGraph.priority

    def __init__(self, trainer: Trainer) -> None:
        self.loop = Loop.join(trainer, self)
        self._trace: tuple[Tracer, Hook] | None = None

    def begin(self) -> None:
        if reporting.is_wanted(self.loop.trainer, GRAPH_KEY):
            tracer = Tracer(LinkPaths.of_trainer(self.loop.trainer))
            self._trace = tracer, Hook(tracer, self.loop.is_updating)
            self._trace[1].start()
        else:
            self.loop.leave(self)

    def end(self) -> None:
        trace = self._trace
        self.stop(None)
        if trace is None or not self.loop.has_updated:
            return  # The round before training.
        self.loop.leave(self)
        tracer, hook = trace
        cause = hook.obstacle(LinkPaths.of_trainer(self.loop.trainer), bool(len(tracer.graph)))
        if not cause:
            reporting.deliver(self.loop.trainer, {GRAPH_KEY: tracer.graph})
        else:
            WarnOnce()("graph", f"ModelGraph has no graph to show: {cause}.")

    def stop(self, error: BaseException | None) -> None:
        trace, self._trace = self._trace, None
        if trace is not None:
            trace[1].stop()
