"""Finds the points that are still on the charts, but are of a model that was trained over.

A restart replaces points only under the keys that it writes. If the training loss went back, then
all that was written since its first replaced point is of the abandoned model, whatever its key.
"""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple, Sequence

from ..._record.restarts import Restart
from ..._record.values.base import Array
from .metrics import training_curves
from .points import NO_POINTS, Curve


class _Span(NamedTuple):
    """In wall time."""

    since: float
    until: float
    #: The new model began at the first step, and not at weights of the old one.
    is_from_scratch: bool

    def holds(self, curve: Curve) -> Array:
        return (self.since <= curve.wall_times) & (curve.wall_times <= self.until)


def without_stale_points(
    curves: Mapping[str, Curve], restarts: Mapping[str, Sequence[Restart]]
) -> dict[str, Curve] | None:
    """What is left of each curve that has stale points. None if the steps are a batch index."""
    curves = {**dict.fromkeys(restarts, NO_POINTS), **curves}  # A later start may remove a loss.
    training = training_curves(tuple(curves))
    spans: list[_Span] = []
    totals = [curves[tag] for tag in training.tags if training.are_totals]
    for tag in training.tags:
        loss, others = curves[tag], [curve for other, curve in curves.items() if other != tag]
        found = restarts.get(tag, ())
        ends = [each.highest for each in found[1:]] + (loss.steps[-1:].tolist() or [None])
        for restart, end in zip(found, ends):
            span = _Span(restart.since, restart.until, _is_from_scratch(loss, restart.until))
            if restart.highest < 0:
                spans += _of_old_names(loss, totals, span)
            elif end == restart.highest and _is_batch_index(loss, others, span):
                return None
            elif not span.holds(loss).any():  # Otherwise, a snapshot has brought those steps back.
                spans.append(span)
    left: dict[str, Curve] = {}
    for span in spans:
        for tag, curve in {**curves, **left}.items():
            is_stale = span.holds(curve)
            if is_stale.any():
                is_kept = curve.wall_times > span.until if span.is_from_scratch else ~is_stale
                left[tag] = Curve(*(column[is_kept] for column in curve))
    return left


def _of_old_names(new: Curve, totals: list[Curve], start: _Span) -> Iterator[_Span]:
    """A start has gone back too, if it writes those steps of the total loss under a new name."""
    for old in totals if len(new.steps) > 1 else ():
        replaced = old.wall_times[old.steps >= new.steps[0]]
        if len(replaced) > 1 and old.wall_times[-1] <= start.until:
            yield start._replace(since=replaced[0])


def _is_from_scratch(loss: Curve, restarted_at: float) -> bool:
    """The new code may write less often, and so leave the old loss's first few points."""
    steps = loss.steps[loss.wall_times > restarted_at]
    return len(steps) == len(loss.steps) <= 1 or (len(steps) > 1 and 2 * steps[0] <= steps[1])


def _is_batch_index(loss: Curve, others: list[Curve], span: _Span) -> bool:
    """With a writer for each epoch, the index goes back while keys of whole epochs go on."""
    counts = [(span.holds(each).sum(), (each.wall_times > span.until).any()) for each in others]
    has_ended = (count > max(1, len(loss.steps) / 2) and not goes_on for count, goes_on in counts)
    return any(count and goes_on for count, goes_on in counts) and not any(has_ended)
