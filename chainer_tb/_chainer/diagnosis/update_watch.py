"""Gathers what one update of a trainer did to its numbers."""

from __future__ import annotations

import enum
import math
from typing import Any, Iterable, Iterator, Mapping, NamedTuple

import chainer
from chainer.training import Trainer

from ..._base import arrays
from ..compat import frames, internals
from ..tracing.links import LinkPaths
from .batches import Batch
from .flow import Flow
from .value_range import Range, quick_size

_STATISTICS = ("avg_mean", "avg_var")


class Moment(enum.Enum):
    BEFORE_OPTIMIZER = enum.auto()
    AFTER_FIRST_HOOKS = enum.auto()
    AFTER_RULE = enum.auto()
    AFTER_LAST_HOOKS = enum.auto()
    END = enum.auto()


class CheckedArrays:
    """Some arrays by path.

    Attributes:
        suspects: Those that a quick pass could not show to be finite.
    """

    def __init__(self, named: Iterable[tuple[str, Any]] = ()) -> None:
        self.suspects: dict[str, Range] = {}
        self._size = 0.0
        for path, array in named:
            size = quick_size(array)
            if size is None:
                self.suspects[path] = Range(array)
            elif size > self._size:
                self._size = size

    @property
    def bad(self) -> Mapping[str, Range]:
        return {path: each for path, each in self.suspects.items() if each.badness}

    @property
    def size(self) -> float:
        """That of the largest array that is finite."""
        return max([self._size, *(e.size for e in self.suspects.values() if not e.badness)])


class Checkpoint(NamedTuple):
    moment: Moment
    optimizer: str
    weights: CheckedArrays
    #: How many arrays the update's functions had made by then.
    made: int
    #: None where they were not measured.
    gradients: CheckedArrays | None = None


class Calm(NamedTuple):
    """The loss and the weights after an update in which the weights were not growing."""

    loss: float
    #: By the name of the optimizer.
    weights: dict[str, CheckedArrays]


class Model:
    """The arrays that a trainer's optimizers look after, by path."""

    def __init__(self, trainer: Trainer) -> None:
        self.paths = LinkPaths.of_trainer(trainer)
        self.optimizers = internals.actual_optimizers(trainer.updater)
        self.parameters = {
            name: [(self.paths.get(p) or name + path, p) for path, p in each.target.namedparams()]
            for name, each in self.optimizers.items()
        }
        self.ends_with_optimizer = internals.ends_with_optimizer(trainer.updater)
        links = self.paths.links.items()
        self._normalizers = [(path, link) for path, link in links if hasattr(link, "avg_var")]

    def weights(self, optimizer: str) -> CheckedArrays:
        named = self.parameters[optimizer]
        return CheckedArrays((path, arrays.raw_array_of(each)) for path, each in named)

    def gradients(self, optimizer: str, only: Any = None) -> CheckedArrays:
        """Those that the optimizer uses, or that of them whose paths are in `only`."""
        # An overflow that dynamic loss scaling has skipped is part of how that works.
        if arrays.skipped_update(self.optimizers[optimizer]):
            return CheckedArrays()
        return CheckedArrays(
            (path, each.grad_var)
            for path, each in self.parameters[optimizer]
            if (only is None or path in only) and arrays.has_gradient_in_use(each)
        )

    def holds_gradients(self, optimizer: str) -> bool:
        """Whether its smallest gradients are not zero. Always False on a GPU, to avoid a wait."""
        held = (each for _, each in self.parameters[optimizer] if frames.holds_gradient(each))
        in_use = [each for each in held if arrays.has_gradient_in_use(each)]
        return any(quick_size(each.grad_var) for each in sorted(in_use, key=lambda p: p.size)[:2])

    def statistics(self) -> CheckedArrays:
        """The running statistics of BatchNormalization."""
        pairs = ((path, link, name) for path, link in self._normalizers for name in _STATISTICS)
        return CheckedArrays(
            (f"{path}/{name}", getattr(link, name, None)) for path, link, name in pairs
        )


class UpdateWatch:
    """Its methods are called in the order of the update's events.

    Args:
        last: The last update, if its weights were not growing. While this one shows nothing odd
            either, its weights are not measured again before the optimizer runs.

    Attributes:
        has_skipped: Some weights were not measured before their optimizer ran.
        converted: What the converter returned.
        losses: The losses that may not be finite.
        loss: The largest in size of the others, with its sign.
        gradients: Those that backward passes made suspects of, as the update left them.
    """

    def __init__(self, model: Model, last: Calm | None) -> None:
        self._last, self.has_skipped = last, False
        self.model, self.flow = model, Flow(model.paths)
        self.batches: list[Batch] = []
        self.converted: list[Any] = []
        self.losses: list[Range] = []
        #: The optimizers that held gradients before each backward pass. None before the first.
        self._stale: set[str] | None = None
        self.loss: float | None = None
        self.checkpoints: list[Checkpoint] = []
        self.gradients: dict[str, Range] = {}
        self.statistics_before = self.statistics = model.statistics()

    def note_backward(self, loss: Any) -> None:
        self.note_loss(loss)
        if self._last is None:  # The weights are growing.
            names = self.model.optimizers if self._stale is None else self._stale
            self._stale = set(filter(self.model.holds_gradients, names))

    def note_loss(self, loss: Any) -> None:
        size = quick_size(loss)
        if size is None:
            self.losses.append(self.flow.range_of(loss))
        is_negative = size and arrays.array_of(loss).sum() < 0
        self.loss = max(self.loss or 0.0, -size if size and is_negative else size or 0.0, key=abs)

    def note_hooks(self, name: str, timing: str, is_done: bool) -> None:
        """An optimizer calls its first hooks, then its update rule, and then its last hooks."""
        has_hooks = bool(internals.hooks_of(self.model.optimizers[name]))
        if is_done and not has_hooks:
            return
        if timing == "pre":
            moment = Moment.AFTER_FIRST_HOOKS if is_done else Moment.BEFORE_OPTIMIZER
        else:
            moment = Moment.AFTER_LAST_HOOKS if is_done else Moment.AFTER_RULE
        last, gradients = self._last, None
        is_calm = last and not self.flow.made and abs(self.loss or 0) <= 10 * max(1, abs(last.loss))
        if last and is_calm and timing == "pre" and not has_hooks and name in last.weights:
            weights, self.has_skipped = last.weights.pop(name), True
        else:
            weights = self.model.weights(name)
        if moment is Moment.AFTER_RULE:
            gradients = self.model.gradients(name, weights.suspects)
        elif timing == "pre" and has_hooks:
            gradients = self.model.gradients(name)
        self.checkpoints.append(Checkpoint(moment, name, weights, len(self.flow.made), gradients))

    def finish(self, trainer: Trainer) -> bool:
        """Returns whether everything is finite. It waits for each GPU once."""
        model = self.model
        if self.loss is None:  # No backward pass was seen.
            for name in model.optimizers:
                reported = trainer.observation.get(f"{name}/loss")
                if isinstance(reported, chainer.Variable) or arrays.is_array(reported):
                    self.note_loss(reported)
        is_measured = self.checkpoints and model.ends_with_optimizer
        made = len(self.flow.made)
        is_skipped = any(map(arrays.skipped_update, model.optimizers.values()))
        for name in model.optimizers:
            if not is_measured or name != self.checkpoints[-1].optimizer:
                self.checkpoints.append(Checkpoint(Moment.END, name, model.weights(name), made))
            if self.flow.gradients and not is_skipped:
                self.gradients.update(model.gradients(name, self.flow.gradients).suspects)
        self.statistics = model.statistics()
        suspects = list(self._suspects())
        if not suspects:
            return True
        Range.fetch(suspects)
        ends = (end for each in self.losses if not each.badness for end in each.ends or ())
        self.loss = max([self.loss or 0.0, *ends], key=abs)
        return not self.broken()

    def broken(self) -> list[str]:
        """What the update ended with that is not finite."""
        last = {each.optimizer: each.weights for each in self.checkpoints}
        parts = ["the loss"] * any(each.badness for each in self.losses)
        for kind, paths in {
            "the gradient of ": [path for path, each in self.gradients.items() if each.badness],
            "the weights of ": [path for each in last.values() for path in each.bad],
            "": list(self.statistics.bad),
        }.items():
            more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
            parts += [kind + paths[0] + more] if paths else []
        return parts

    def sizes(self) -> tuple[float, float]:
        """That of the weights before the optimizers ran, and after."""
        before: dict[str, float] = {}
        after: dict[str, float] = {}
        for each in self.checkpoints:
            if each.moment is not Moment.END or each.optimizer not in after:
                after[each.optimizer] = 0.0 if each.weights.bad else each.weights.size
                before.setdefault(each.optimizer, after[each.optimizer])
        return max(before.values(), default=0.0), max(after.values(), default=0.0)

    def as_calm(self) -> Calm:
        return Calm(self.loss or 0.0, {each.optimizer: each.weights for each in self.checkpoints})

    def not_cleared(self) -> str:
        """An optimizer that stepped, and whose gradients were there before each backward pass."""
        stepped = (each.optimizer for each in self.checkpoints if each.moment is not Moment.END)
        return next((name for name in stepped if name in (self._stale or ())), "")

    def driven_by_hooks(self) -> str:
        """The optimizer whose hooks doubled its gradients, or grew its weights more than it did."""
        for before, each in zip(self.checkpoints, self.checkpoints[1:]):
            if each.moment is Moment.AFTER_FIRST_HOOKS and before.gradients and each.gradients:
                is_driven = each.gradients.size > 2 * before.gradients.size
            else:
                is_last = each.moment is Moment.AFTER_LAST_HOOKS
                by_rule = before.weights.size - self.sizes()[0] if is_last else math.inf
                is_driven = each.weights.size - before.weights.size > abs(by_rule)
            if is_driven:
                return each.optimizer
        return ""

    def _suspects(self) -> Iterator[Range]:
        yield from (*self.losses, *self.gradients.values(), *self.statistics.suspects.values())
        for each in self.checkpoints:
            yield from each.weights.suspects.values()
            yield from each.gradients.suspects.values() if each.gradients else ()
