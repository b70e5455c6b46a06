"""Backward passes, and which of them an update uses."""

from __future__ import annotations

import itertools
from typing import AbstractSet, Any, Iterable

from ..compat import frames
from ..tracing.hook import Notes
from .call_sites import CallSite
from .loop_models import LoopModel
from .results import Reference, Result

#: After an update, at most this many passes wait for the other optimizers.
_MAX_WAITING = 1000


class Pass:
    """One backward pass.

    Attributes:
        loss: The value that it began from. None if that was not one number.
        reached: The ids of the parameters that it gave a gradient.
        accuracies: Those that were computed on its outputs.
        is_used: It has fed an update.
        updates: The model and the step of each written update that it has fed.
    """

    def __init__(self, number: int, site: CallSite, loss: Any) -> None:
        self.number, self.site, self.loss, self.is_used = number, site, loss, False
        self.reached: AbstractSet[int] = frozenset()
        self.accuracies: list[Result] = []
        self.updates: list[tuple[LoopModel, int]] = []


class Passes:
    """A pass feeds an update if it reached one of its parameters, which was not cleared since."""

    def __init__(self) -> None:
        self._count = self._last_clear = 0
        self.last: Pass | None = None
        self._waiting: list[Pass] = []
        #: For the nodes and the arrays of the graphs, the last pass that went through each.
        self._through = Notes()
        #: By the id of a parameter: how many passes there had been when its gradient was cleared.
        self._cleared_at: dict[int, int] = {}
        #: By the id of a replica's parameter: the one that its gradient was added to.
        self._added_to: dict[int, int] = {}

    def add(self, roots: Iterable[Any], site: CallSite, loss: Any, accumulates: bool) -> Pass:
        """Call it before the pass. `chainer.grad` does not accumulate in the parameters."""
        made, (passed, parameters) = Pass(self._count, site, loss), frames.all_behind(roots)
        for each in passed:
            self._through.set(each, made)
        reached = set(map(id, parameters if accumulates else ()))
        for parameter in parameters if accumulates and self._waiting else ():
            if not frames.holds_gradient(parameter):
                self.clear(parameter)
        self._count, self.last = self._count + 1, made
        if reached:
            is_same = self._waiting and self._waiting[-1].reached == reached
            made.reached = self._waiting[-1].reached if is_same else reached
            self._waiting.append(made)
        return made

    def clear(self, parameter: Any) -> None:
        self._cleared_at[id(parameter)] = self._last_clear = self._count

    def add_gradient(self, parameter: Any, other: Any) -> None:
        self._added_to[id(other)] = id(parameter)

    def through(self, references: Iterable[Reference]) -> Pass | None:
        """The pass that went through one of these nodes or arrays."""
        for reference in references:
            found: Pass | None = self._through.get(reference())
            if found is not None:
                return found
        return None

    def take(self, model: LoopModel, is_alone: bool) -> list[Pass]:
        """The passes that fed this update. Each is returned only once for a model."""
        parameters, waiting = model.parameters, self._waiting
        if is_alone and len(waiting) == 1 and self._last_clear <= waiting[0].number:
            self._waiting, model.passes = [], self._count  # The usual case, made quick.
            return [] if parameters.isdisjoint(waiting[0].reached) else waiting
        if self._added_to:
            replicas = {other for other, own in self._added_to.items() if own in parameters}
            parameters, self._added_to = parameters | replicas, {}
        new = itertools.takewhile(lambda each: each.number >= model.passes, reversed(self._waiting))
        cleared_at = self._cleared_at.get
        fed = [
            each
            for each in new
            if any(cleared_at(key, 0) <= each.number for key in each.reached if key in parameters)
        ]
        model.passes, self._waiting = self._count, [] if is_alone else self._waiting[-_MAX_WAITING:]
        # A GAN that clears its gradients once a round leaves one loss in the other's gradient.
        fed = [each for each in fed[::-1] if not each.is_used] or fed[::-1]
        for each in fed:
            each.is_used = True
        return fed
