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
        (2, "min", "bpc bpd brier fnr fpr lpips mae mape mse perp perplexity ppl rmse"),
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
_GENERATOR = _set("g gan gen generator")
#: A GAN's discriminator has these too.
_CLASSIFYING = _set("acc accuracies accuracy err error errors score")
#: Before or after a measure, these may turn its direction around.
_INVERTING_BEFORE = _set("false inv inverse minus")
_INVERTING_AFTER = _set("change decrease delta diff drop gain gap improvement ratio reduction")
#: After a measure, these are known not to.
_HARMLESS = _NEUTRAL | _set("best class coef k l macro max micro min rate score step top weighted")
_CLOCKS = _set("elapsed elapsed_time episodes epoch iteration")
_CONDITION = re.compile(r"(@|[_ -][Aa]t(?![a-z])|(?<=[a-z])At(?![a-z]))[^/]*")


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


class Training(NamedTuple):
    tags: list[str]
    #: They are losses, and no word narrows them to a part.
    are_totals: bool


def metrics_among(tags: Collection[str]) -> Mapping[str, Metric]:
    """The tags whose names say that they measure how good a model is."""
    return _metrics_among(tuple(tags))


def direction_of(tag: str, tags: Collection[str]) -> tuple[str, bool]:
    """Which way is better, and whether the name says so for sure. `tags` are all that runs have."""
    measure, words = _measure_of(tag), words_of(tag)
    if _is_bare_mean(tag) and tag in metrics_among(tags):
        return "max", True
    if measure is None:
        is_lower = not _LOWER.isdisjoint(words) and {"neg", "negative"}.isdisjoint(words)
        return "min" if is_lower else "max", is_lower
    if words[-1] in ("scale", "weight"):
        return "max", False
    direction = _MEASURES.get(measure, (LOSS, "min"))[1]
    return direction, not _may_be_inverted(_without_conditions(tag), measure, direction)


def choose(uses: Mapping[str, int]) -> Choice | None:
    """What the runs' author would rank by. `uses` is the number of runs that have each tag."""
    metrics = metrics_among(uses)
    if not metrics:
        return None
    most = max(uses[tag] for tag in metrics)

    def preference(tag: str) -> tuple[object, ...]:
        metric, is_rare = metrics[tag], 2 * uses[tag] < most
        return (is_rare, *metric[:4], -uses[tag], metric.qualifiers, tag.endswith("/mean"))

    first = min(map(preference, metrics))
    best, *tied = sorted(sorted(tag for tag in metrics if preference(tag) == first), key=len)
    chosen = metrics[best]
    unknown = sorted(tag for tag in uses if tag not in metrics and _may_be_held_out_score(tag))
    losses = sorted(tag for tag, metric in metrics.items() if metric.is_loss)
    is_gan = any(is_adversarial(tag) or _GENERATOR.intersection(words_of(tag)) for tag in losses)
    if is_gan and (chosen.is_loss or _measure_of(best) in _CLASSIFYING):
        doubt = (
            "A GAN's losses and accuracies do not say which run is best, as a score like FID does"
        )
        return Choice(best, doubt, unknown + [tag for tag in losses if tag != best])
    if unknown and (chosen.is_loss or chosen.is_training):
        return Choice(best, "A key of unknown meaning may be the real score", unknown)
    return Choice(best, "Several keys fit equally well" if tied else "", tied)


def least_qualified(metrics: Mapping[str, Metric]) -> list[str]:
    """The tags with the fewest words that narrow them to a part, as `loss` beside `kl_loss`."""
    fewest = min((each.qualifiers for each in metrics.values()), default=0)
    return [tag for tag, each in metrics.items() if each.qualifiers == fewest]


@functools.lru_cache(maxsize=16)
def training_curves(tags: tuple[str, ...]) -> Training:
    """Those that follow training most closely: the total losses, or else the training scores."""
    found = {tag: each for tag, each in metrics_among(tags).items() if each.is_training}
    losses = {tag: each for tag, each in found.items() if each.is_loss}
    closest = least_qualified(losses or found)
    return Training(closest, bool(losses) and not losses[closest[0]].qualifiers)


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


def is_adversarial(name: str) -> bool:
    return not _DISCRIMINATOR.isdisjoint(words_of(name))


@functools.lru_cache(maxsize=16)
def _metrics_among(tags: tuple[str, ...]) -> Mapping[str, Metric]:
    found = {tag: metric for tag, metric in zip(tags, map(_metric_of, tags)) if metric}
    for tag in filter(_is_bare_mean, tags):
        # ChainerRL gives the reward of its evaluations no name but `mean`.
        prefix = tag[: -len("mean")]
        if f"{prefix}stdev" in tags or f"{prefix}median" in tags:
            found[tag] = Metric(False, False, False, 0, 0, "max")
    return found


@functools.lru_cache(maxsize=1 << 16)
def _metric_of(tag: str) -> Metric | None:
    words, measure = words_of(tag), _measure_of(tag)
    if measure is None or not _ASIDES.isdisjoint(words) or tag.startswith("profile/"):
        return None
    rank, direction = _MEASURES.get(measure, (LOSS, "min"))
    if rank != LOSS and is_adversarial(tag):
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
    tag = _without_conditions(tag)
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


def _without_conditions(tag: str) -> str:
    """`fpr_at_95_recall` measures no recall."""
    return _CONDITION.sub("", tag)


def _may_be_inverted(tag: str, measure: str, direction: str) -> bool:
    """Whether other words may change what the measure says, as in `accuracy_drop`."""
    words = words_of(tag)
    after = words[words.index(measure) + 1 :]
    if _INVERTING_BEFORE.intersection(words) or _INVERTING_AFTER.intersection(after):
        return True
    if direction == "min":  # What follows a loss or an error names a part of it.
        return False
    parts = [words_of(part) for part in tag.split("/")]
    near = next((part for part in reversed(parts) if measure in part), words)
    # A score of something is as likely to be a cost.
    unsure = near if measure == "score" else near[near.index(measure) + 1 :]
    is_mixed = any(_MEASURES.get(word, (0, "max"))[1] == "min" for word in near)
    is_subtracted = re.search(r"(?<![\w.])1 ?-", tag) is not None
    return is_mixed or is_subtracted or any(w.isalpha() and w not in _HARMLESS for w in unsure)


def _may_be_held_out_score(tag: str) -> bool:
    words = set(words_of(tag))
    is_aside = not words.isdisjoint(_ASIDES | _LOWER) or tag.startswith("profile/")
    return not is_aside and not words.isdisjoint(VALIDATION | TEST)


def _is_bare_mean(tag: str) -> bool:
    return tag.endswith("mean") and _NEUTRAL.issuperset(words_of(tag))
