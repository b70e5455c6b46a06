"""Whether a run's loss has become NaN or Inf, or has blown up."""

from __future__ import annotations

from ..._base.masking import mask
from ..._base.names import NON_FINITE_PAGE
from ..._record.dashboards.hparams import RECORDED
from ..._record.values.text import unescape
from .metrics import least_qualified, metrics_among
from .rows import Row

#: A loss has blown up if it ends above this number, and above this many times its lowest value.
_BLOW_UP = 1e4


def divergence_of(row: Row) -> str:
    """Empty unless a total loss ends in NaN or Inf, or NonFiniteReport's page is the last word.

    It also sets the row's `sound_until`.
    """
    page = row.main.points and row.main.points.pages.get(NON_FINITE_PAGE)
    tags = row.tags
    if not page and not any(each.non_finite for each in tags.values()):
        return ""
    metrics = metrics_among(tags)
    judged = {tag: metric for tag, metric in metrics.items() if metric.is_loss} or metrics
    totals = set(least_qualified(judged))
    found, finite_until = [], -1
    for tag, metric in judged.items():
        each = tags[tag]
        is_training_loss = metric.is_training and metric.is_loss
        # A part may have no examples, and an agent's running average starts as NaN.
        if each.non_finite is None:
            finite_until = max(finite_until, each.last_step if is_training_loss else -1)
        elif tag in totals and (
            each.finite_until is not None or (is_training_loss and "average" not in tag)
        ):
            found.append((each.non_finite.step, tag, each.non_finite.value))
            row.sound_until[tag] = -1 if each.finite_until is None else each.finite_until
    if page and (found or finite_until < page[0]):
        row.sound_until[NON_FINITE_PAGE] = page[0] - 1
        cause = mask((unescape(page[1]) or "?").splitlines()[0])
        return f"diverged at step {page[0]}: {cause}"
    return "diverged at step {}: {} is {}".format(*min(found)) if found else ""


def blow_up_of(row: Row) -> str:
    """Empty unless a total loss ends far above where it has been. A spike that passed is none."""
    tags = row.tags
    grown = [tag for tag, each in tags.items() if each.last > _BLOW_UP * max(1, abs(each.lowest))]
    if not grown:
        return ""
    losses = {tag: metric for tag, metric in metrics_among(tags).items() if metric.is_loss}
    totals = set(least_qualified(losses)).intersection(grown)
    if not totals:
        return ""
    tag = min(totals, key=lambda tag: (not losses[tag].is_training, tag))
    lowest, step, last = tags[tag].lowest, tags[tag].lowest_step, tags[tag].last
    return f"{tag} blew up, from {lowest:.3g} at step {step} to {last:.3g}"


def next_step_for(row: Row) -> str:
    """How to find the cause of a divergence. Empty if its page has that, or it is not our run."""
    is_ours = row.main.status is not None or row.main.run.source is not None
    if row.status != "diverged" or NON_FINITE_PAGE in row.sound_until or not is_ours:
        return ""
    metrics = metrics_among(row.tags)
    has_trainer = "elapsed_time" in row.tags or any(n.startswith(RECORDED) for n in row.hparams)
    if has_trainer and any(metrics[tag].is_training for tag in row.sound_until):
        return (
            "To find the cause, start the script with chainer-tb run --non-finite, or add "
            "trainer.extend(chainer_tb.NonFiniteReport())."
        )
    # NonFiniteReport needs a Trainer, and does not watch the validation.
    return "To find the cause, add chainer.set_debug(True). It stops at the first NaN."
