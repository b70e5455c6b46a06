"""What the name of a tag says: what it measures, on which data, and which way is better."""

from __future__ import annotations

import functools
import re
from typing import Collection, Mapping, NamedTuple

from ..._base.tag_words import TEST, TRAINING, VALIDATION, held_out_words, words_of

#: A loss comes after every score of the same data.
LOSS = 4


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


#: Each measure's rank and direction. A task's own score comes before the more general ones.
_MEASURES = {
    word: (rank, direction)
    for rank, direction, words in [
        (0, "max", "bleu cider map miou mrr ndcg return returns reward rewards rouge"),
        (0, "min", "cer eer epe fid kid wer"),
        (1, "max", "acc accuracy accuracies ap auc auroc dice f1 fscore inception iou psnr top1"),
        (1, "min", "err error errors"),
        (2, "max", "elbo likelihood mar precision r2 recall ssim"),
        (2, "min", "bpc bpd lpips mae mape mse perp perplexity ppl rmse"),
        (3, "max", "score"),
        (LOSS, "min", "bce cost crossentropy nll xent"),
    ]
    for word in words.split()
}
#: Lower is better, but nobody ranks by these unless they say so.
_LOWER = _set("distance divergence entropy kl kld time")
#: These are never measured on the training set.
_HELD_OUT = _set("bleu cider fid inception kid rouge")
_NEUTRAL = VALIDATION | TEST | TRAINING | _set("all average avg epoch main mean top1 total")
#: A tag with one of these describes a measure's spread, or something that is no measure.
_ASIDES = _set(
    "data elapsed episodes finite grad iteration length lr max median min norm percentile scale "
    "sd std stddev stdev steps time var variance weight"
)
_DISCRIMINATOR = _set("adv adversarial critic d dis disc discriminator")
_CLOCKS = _set("elapsed elapsed_time episodes epoch iteration")


class Metric(NamedTuple):
    """Of two metrics, the one that sorts first is the better one to rank by."""

    is_training: bool
    is_loss: bool
    is_test: bool
    rank: int
    #: The number of words that narrow it to a class or a part.
    qualifiers: int
    direction: str


class Choice(NamedTuple):
    tag: str
    #: Why the choice is a guess. It is empty if it is not.
    doubt: str
    others: list[str]


def metrics_among(tags: Collection[str]) -> dict[str, Metric]:
    """The tags whose names say that they measure how good a model is."""
    found = {tag: metric for tag, metric in zip(tags, map(_metric_of, tags)) if metric}
    for tag in tags:
        # ChainerRL gives the reward of its evaluations no name but `mean`.
        prefix = tag[: -len("mean")]
        if _is_bare_mean(tag) and (f"{prefix}stdev" in tags or f"{prefix}median" in tags):
            found[tag] = Metric(False, False, False, 0, 0, "max")
    return found


def direction_of(tag: str, tags: Collection[str]) -> str | None:
    """None if the name does not say. `tags` are all that the runs have."""
    metric, words = metrics_among(tags).get(tag), words_of(tag)
    if metric is not None:
        return metric.direction
    measure = _measure_of(tag)
    if measure is not None:
        return None if words[-1] in ("scale", "weight") else _MEASURES.get(measure, (0, "min"))[1]
    return "min" if _LOWER.intersection(words) else None


def choose(uses: Mapping[str, int]) -> Choice | None:
    """What the runs' author would rank by. `uses` is the number of runs that have each tag."""
    metrics = metrics_among(uses)
    if not metrics:
        return None

    def preference(tag: str) -> tuple[object, ...]:
        metric = metrics[tag]
        return (*metric[:4], -uses[tag], metric.qualifiers, tag.endswith("/mean"))

    best, *rest = sorted(metrics, key=lambda tag: (preference(tag), len(tag), tag))
    chosen = metrics[best]
    tied = [tag for tag in rest if preference(tag) == preference(best)]
    unknown = sorted(tag for tag in uses if tag not in metrics and _may_be_held_out_score(tag))
    if chosen.is_loss and (chosen.is_training or _is_adversarial(best)):
        losses = [tag for tag in rest if metrics[tag].is_loss]
        if any(map(_is_adversarial, (best, *losses))):
            doubt = "A GAN's losses do not say which run is best, and there is no score such as FID"
            return Choice(best, doubt, unknown + losses)
    if unknown and (chosen.is_loss or chosen.is_training):
        return Choice(best, "A key of unknown meaning may be the real score", unknown)
    return Choice(best, "Several keys fit equally well" if tied else "", tied)


def leading(tags: Collection[str], most: int) -> list[str]:
    """What to show first: losses and scores, or else anything but clocks and spreads."""
    metrics = metrics_among(tags)
    if not metrics:
        others = (tag for tag in tags if tag not in _CLOCKS and not tag.startswith("profile/"))
        return sorted(tag for tag in others if _ASIDES.isdisjoint(words_of(tag)[1:]))[:most]
    # The total comes before its parts, and each training curve before its validation curve.
    shown = (tag for tag in metrics if tag.rpartition("/mean")[0] not in metrics)
    order = {tag: (each.qualifiers, not each.is_loss, tag) for tag, each in metrics.items()}
    return sorted(shown, key=order.__getitem__)[:most]


@functools.lru_cache(maxsize=1 << 16)
def _metric_of(tag: str) -> Metric | None:
    words, measure = words_of(tag), _measure_of(tag)
    if measure is None or not _ASIDES.isdisjoint(words) or tag.startswith("profile/"):
        return None
    rank, direction = _MEASURES.get(measure, (LOSS, "min"))
    if rank != LOSS and _is_adversarial(tag):
        return None  # How often a discriminator is right says nothing about the pictures.
    if measure in ("ap", "iou") and "mean" in words:
        rank = 0
    held_out = held_out_words(tag)
    is_training = not held_out and (measure not in _HELD_OUT or not TRAINING.isdisjoint(words))
    is_test = bool(held_out) and VALIDATION.isdisjoint(held_out)
    others = [word for word in words if word not in {*_NEUTRAL, *held_out, measure, "score"}]
    # As in ChainerCV's map/iou=0.50:0.95/area=all, where a range or "all" narrows nothing.
    settings = re.findall(r"=(?!all\b)[^/:]*(?:/|$)", tag)
    return Metric(is_training, rank == LOSS, is_test, rank, len(others + settings), direction)


def _measure_of(tag: str) -> str | None:
    """The word that names the measure: a loss, or else the last that is known."""
    words, last = words_of(tag), words_of(tag.rpartition("/")[2])
    if "neg" in words or "negative" in words:
        return None
    is_in_loss = {"loss", "losses"}.intersection(tag.lower().split("/")) and "accuracy" not in last
    losses = [word for word in words if word.endswith(("loss", "losses"))]
    if losses and (is_in_loss or losses[-1] in last):
        return losses[-1]
    known = [word for word in words if word in _MEASURES]
    specific = [word for word in known if word not in ("score", "top1")]
    return next(reversed(specific or known or losses), None)


def _may_be_held_out_score(tag: str) -> bool:
    words = set(words_of(tag))
    is_aside = not words.isdisjoint(_ASIDES | _LOWER) or tag.startswith("profile/")
    return not is_aside and not words.isdisjoint(VALIDATION | TEST)


def _is_adversarial(tag: str) -> bool:
    return not _DISCRIMINATOR.isdisjoint(words_of(tag))


def _is_bare_mean(tag: str) -> bool:
    return tag.endswith("mean") and _NEUTRAL.issuperset(words_of(tag))
