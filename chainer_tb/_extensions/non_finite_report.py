"""Where a run's first NaN or Inf began."""

from __future__ import annotations

from typing import Any, Callable

import chainer
from chainer.training import Trainer

from .._compat import arrays
from .._compat.taps import Taps
from .._diagnosis.blame import Broken, find_origin
from .._diagnosis.ranges import Range, Ranges
from .._tracing.hook import Hook
from .._tracing.links import LinkPaths
from .._trainer import reporting
from .._trainer.loop import Listener, ListeningExtension, Loop
from .._values.text import Text, escape, table
from .._warnings import WarnOnce
from .tensorboard_report import require_report

_PAGE = "chainer_tb/non_finite"


class NonFiniteReport(ListeningExtension):
    """Says where the first non-finite loss, gradient or parameter came from.

    One warning and the Text page ``chainer_tb/non_finite`` name the iteration, the link, the
    function, the pass and your line of code, or else the batch or the optimizer. Training goes on.

    Example::

        trainer.extend(chainer_tb.TensorboardReport())
        trainer.extend(chainer_tb.NonFiniteReport())
    """

    #: First, so that it sees what the update left, before anything stops training over that.
    priority = chainer.training.PRIORITY_WRITER + 200

    def initialize(self, trainer: Trainer) -> None:
        require_report(trainer, self)
        self._listener = _NonFiniteListener(trainer)


class _NonFiniteListener(Listener):
    """Watches every update until the run has its page, so it needs no state in a snapshot."""

    priority = NonFiniteReport.priority

    def __init__(self, trainer: Trainer) -> None:
        self.loop = Loop.join(trainer, self)
        self._paths = LinkPaths.of_trainer(trainer)
        self._warn = WarnOnce()
        self._taps: Taps | None = None
        self._trace: tuple[Ranges, Hook] | None = None
        self._batches: list[Any] = []

    def begin(self) -> None:
        if reporting.is_wanted(self.loop.trainer, _PAGE):
            self._taps = self._taps or Taps(self.loop.trainer, self._keep_batch)
            ranges = Ranges(self._paths)
            self._trace = ranges, Hook(ranges, self.loop.is_updating)
            self._trace[1].start()

    def end(self) -> None:
        trace, batches = self._trace, self._batches
        self._trace, self._batches = None, []
        if trace is None:
            return
        ranges, hook = trace
        hook.stop()
        if not self.loop.has_updated:
            return
        try:
            broken = self._find_broken(ranges)
            origin = broken and find_origin(
                ranges if hook.error is None else Ranges(self._paths), broken, batches
            )
        except Exception as error:
            self._warn("error", f"NonFiniteReport cannot check the update: {error!r}.")
            return
        if origin is not None:
            self._tell(str(broken), origin.cause, origin.facts())

    def stop(self, error: BaseException | None) -> None:
        if self._taps is not None:
            self._taps.remove()
        self.end()

    def _keep_batch(self, place: int, fetch: Callable[[], Any]) -> Any:
        batch = fetch()
        if self._trace is not None:
            self._batches.append(batch)
        return batch

    def _find_broken(self, ranges: Ranges) -> Broken | None:
        trainer = self.loop.trainer
        losses = [array for array, _ in ranges.losses]
        if not losses:  # No backward pass could be traced.
            named = {
                key: trainer.observation.get(f"{key}/loss")
                for key in trainer.updater.get_all_optimizers()
            }
            losses = [
                a for a in map(arrays.array_of, named.values()) if isinstance(a, arrays.ARRAY_TYPES)
            ]
        weights, gradients, optimizers = {}, {}, {}
        for name, optimizer in trainer.updater.get_all_optimizers().items():
            # An overflow that dynamic loss scaling has skipped is part of how that works.
            has_gradients = not arrays.skipped_update(optimizer)
            for path, parameter in optimizer.target.namedparams(False):
                path = self._paths.get(parameter) or name + path
                optimizers[path], weights[path] = name, arrays.array_of(parameter)
                gradient = (
                    has_gradients
                    and arrays.was_updated(parameter)
                    and arrays.gradient_of(parameter)
                )
                if gradient:
                    gradients[path] = gradient.array
        if arrays.are_finite([*losses, *gradients.values(), *weights.values()]):
            return None
        bad_losses = [each for _, each in ranges.losses] or [Range(array) for array in losses]
        bad_gradients, bad_weights = (
            {p: Range(a) for p, a in each.items()} for each in (gradients, weights)
        )
        return Broken(
            [each for each in bad_losses if each.badness],
            {path: each for path, each in bad_gradients.items() if each.badness},
            {path: each for path, each in bad_weights.items() if each.badness},
            optimizers,
        )

    def _tell(self, broken: str, cause: str, facts: list[tuple[str, str]]) -> None:
        iteration = self.loop.trainer.updater.iteration
        summary = f"Iteration {iteration} ended with NaN or Inf in {broken}: {cause}."
        page = f"<p><strong>{escape(summary)}</strong></p>\n\n"
        page += table([("iteration", iteration), *facts])
        reporting.deliver(self.loop.trainer, {_PAGE: Text(page, markdown=True)})
        place = ", ".join(f"{name} {value}" for name, value in facts)
        self._warn(iteration, f"{summary} It began at: {place}" if place else summary)
