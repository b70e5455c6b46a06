"""Notices a blow-up: the loss or the weights grow for a while before anything overflows."""

from __future__ import annotations

import collections
import statistics
from typing import NamedTuple, Sequence

_ITERATIONS = 1000
#: Weights have blown up if they grew by the first factor, and are at least the second in size.
_WEIGHTS, _LARGE = 100, 10
#: So has a loss that grew by this factor, if the weights at least doubled.
_LOSS = 1000
#: `cleargrads` counts as missing if this many updates in a row began with old gradients.
_STALE = 3


class Entry(NamedTuple):
    iteration: int
    #: That of the largest size, with its sign.
    loss: float
    #: The size of the weights before the optimizers ran, and after.
    before: float
    after: float
    #: Names an example with huge values, if the loss jumped on its batch.
    outlier: str = ""
    #: The optimizer whose hooks did more to the weights than the loss did, if any.
    by_hooks_of: str = ""
    #: An optimizer whose gradients were there before each backward pass, if any.
    not_cleared: str = ""


class BlowUp(NamedTuple):
    iteration: int
    what: str
    facts: list[tuple[str, str]]
    is_by_optimizer: bool
    outlier: str
    by_hooks_of: str
    never_cleared: str
    #: What the loss did meanwhile. If the weights overflow at once, that counts as a rise.
    has_risen: bool
    has_fallen: bool


class Growth:
    """The last iterations of this start that ended with finite numbers."""

    def __init__(self) -> None:
        self.entries: collections.deque[Entry] = collections.deque(maxlen=_ITERATIONS)

    def is_jump(self, loss: float) -> bool:
        return abs(loss) > _LOSS * max(1.0, abs(self.entries[-1].loss) if self.entries else 1.0)

    def blow_up(self, last: Entry) -> BlowUp | None:
        """`last` has what was still finite in the iteration that failed."""
        entries = [*self.entries, last]
        losses = [(each.iteration, abs(each.loss)) for each in self.entries]
        weights = [(each.iteration, size) for each in entries for size in (each.before, each.after)]
        weights = [pair for pair in weights if pair[1]]
        if not weights:
            return None
        size = weights[-1][1]
        factor, found = size / min(size for _, size in weights), {}
        if losses and losses[-1][1] > _LOSS * max(1.0, losses[0][1]) and factor >= 2:
            found["loss"] = _onset(losses)
        if factor >= _WEIGHTS and size >= _LARGE:
            found["weights"] = _onset(weights)
        if not found:
            return None
        began = min(iteration for iteration, _ in found.values())
        since = [each for each in entries if each.iteration >= began and each.before]
        by_optimizer = 1.0
        for each in since:
            by_optimizer *= (each.after or each.before) / each.before
        outlier = next((e.outlier for e in since if e.iteration == began), "")
        if "loss" in found and self.entries[-1].loss < 0:
            found["loss"] = found["loss"][0], f"its size {found['loss'][1]}, below zero"
        facts = [(what, text) for what, (_, text) in found.items()]
        what = next(what for what in found if found[what][0] == began)
        # Later on, even a sound weight decay is large, since the weights are.
        hooked = [each.by_hooks_of for each in since[:3]]
        by_hooks_of = hooked[0] if len(set(hooked)) == 1 else ""
        first, latest = entries[0].loss, last.loss or entries[max(-2, -len(entries))].loss
        margin = 10 * max(1.0, abs(first))
        trend = latest > first + margin or len(since) <= 2, latest < first - margin
        stale = {each.not_cleared for each in entries[-_STALE:]}
        never_cleared = stale.pop() if len(stale) == 1 and len(entries) > _STALE else ""
        is_by_optimizer = by_optimizer >= factor**0.25
        return BlowUp(
            began, what, facts, is_by_optimizer, outlier, by_hooks_of, never_cleared, *trend
        )


def _onset(series: Sequence[tuple[int, float]]) -> tuple[int, str]:
    """The iteration from which the values stay above twice their usual level."""
    values = [value for _, value in series]
    usual = statistics.median(values)
    if len(values) < 20 or usual > values[-1] / 100 or usual > 10 * values[0]:
        usual = values[0]  # It grew for most of the time that we know.
    first = max(n for n, value in enumerate(values) if value <= 2 * usual) + 1
    iteration = series[min(first, len(series) - 1)][0]
    return iteration, f"grew from about {usual:.3g} to {values[-1]:.3g}, from iteration {iteration}"
