"""Where a run's first NaN or Inf began."""

from __future__ import annotations

from typing import Any, Callable, Sized

import chainer
from chainer.training import Trainer

from ..._base.names import NON_FINITE_PAGE
from ..._base.warnings import WarnOnce
from ..._record.values.text import Text, escape, table
from ..compat import internals
from ..compat.taps import Taps
from ..diagnosis import batches
from ..diagnosis.blame import Blame
from ..diagnosis.cause import Diagnosis
from ..diagnosis.growth import Entry, Growth
from ..diagnosis.update_watch import Calm, Model, UpdateWatch
from ..tracing.hook import Hook
from ..trainer import reporting
from ..trainer.loop import Listener, ListeningExtension, Loop
from .tensorboard_report import require_report


class NonFiniteReport(ListeningExtension):
    """Says where the first NaN or Inf in a loss, a gradient or the model came from.

    One warning gives the cause and the next step, or says that the cause is not known. The Text
    page ``chainer_tb/non_finite`` has the details. Training goes on.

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
        self._warn = WarnOnce()
        self._taps: Taps | None = None
        self._watch: UpdateWatch | None = None
        self._growth = Growth()
        self._calm: Calm | None = None

    def begin(self) -> None:
        trainer = self.loop.trainer
        if not reporting.is_wanted(trainer, NON_FINITE_PAGE):
            self._remove_taps()
            return
        if self._taps is None:
            self._model, self._taps = Model(trainer), Taps(trainer)
            self._names = {id(each): name for name, each in self._model.optimizers.items()}
            self._taps.fetches(self._fetch)
            self._taps.converter(self._convert)
            self._taps.backward(self._backward, with_grad=False)
            self._taps.methods(self._model.optimizers.values(), ["call_hooks"], self._call_hooks)
        entries = self._growth.entries
        if entries and entries[-1].iteration != trainer.updater.iteration:
            entries.clear()  # A snapshot was loaded.
        self._watch = self._safely(UpdateWatch, self._model, self._calm if entries else None)
        if self._watch is not None:
            self._hook = Hook(self._watch.flow, self.loop.is_updating)
            self._hook.start()

    def end(self) -> None:
        watch, self._watch = self._watch, None
        if watch is not None:
            self._hook.stop()
            diagnosis = self._safely(self._check, watch) if self.loop.has_updated else None
            if diagnosis is not None:
                self._tell(diagnosis, watch.broken())
            del self._hook  # It holds the arrays of the update.

    def stop(self, error: BaseException | None) -> None:
        self._remove_taps()
        self.end()

    def _remove_taps(self) -> None:
        taps, self._taps = self._taps, None
        if taps is not None:
            taps.remove()

    def _safely(self, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except Exception as error:
            self._warn("error", f"NonFiniteReport cannot check the update: {error!r}.")
            return None

    def _fetch(self, call: Callable[[], Any], args: tuple[Any, ...]) -> Any:
        if self._watch is None:
            return call()
        indices_of, examples = self._safely(internals.next_indices, args[0]), call()
        is_known = indices_of is not None and isinstance(examples, Sized)
        indices = self._safely(indices_of, len(examples)) if is_known else None
        self._watch.batches.append(batches.Batch(examples, indices))
        return examples

    def _convert(self, call: Callable[[], Any], args: tuple[Any, ...]) -> Any:
        converted = call()
        if self._watch is not None:
            self._watch.converted.append(converted)
        return converted

    def _backward(self, call: Callable[[], Any], args: tuple[Any, ...]) -> Any:
        if self._watch is not None and self._hook.is_between_steps():
            self._safely(self._watch.note_backward, args[0])
        return call()

    def _call_hooks(self, call: Callable[[], Any], args: tuple[Any, ...]) -> Any:
        if self._watch is None or len(args) < 2:
            return call()
        self._safely(self._watch.note_hooks, self._names[id(args[0])], args[1], False)
        call()
        self._safely(self._watch.note_hooks, self._names[id(args[0])], args[1], True)
        return None

    def _check(self, watch: UpdateWatch) -> Diagnosis | None:
        trainer, growth = self.loop.trainer, self._growth
        is_finite = watch.finish(trainer)
        loss = watch.loss or 0.0
        outlier = batches.outlier(watch.batches) if growth.is_jump(loss) else ""
        suspects = outlier, watch.driven_by_hooks(), watch.not_cleared()
        entry = Entry(trainer.updater.iteration, loss, *watch.sizes(), *suspects)
        if is_finite:
            growth.entries.append(entry)
            self._calm = watch.as_calm() if entry.after <= 2 * growth.entries[0].before else None
            return None
        obstacle = self._hook.obstacle(self._model.paths, watch.flow.has_functions)
        return Blame(watch, obstacle, not growth.entries).diagnose(growth.blow_up(entry))

    def _tell(self, diagnosis: Diagnosis, broken: list[str]) -> None:
        cause, advice, facts, _ = diagnosis
        iteration = self.loop.trainer.updater.iteration
        page = f"<p><strong>{escape(cause)}</strong></p>\n\n<p>{escape(advice)}</p>\n\n"
        rows = [("iteration", iteration), ("not finite", ", ".join(broken)), *facts]
        page += table(rows, ["what was seen", "details"])
        reporting.deliver(self.loop.trainer, {NON_FINITE_PAGE: Text(page, markdown=True)})
        where = f"See {NON_FINITE_PAGE} under Text, at iteration {iteration}."
        self._warn(iteration, f"{cause} {advice} {where}")
