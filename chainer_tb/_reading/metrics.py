"""What the name of a tag says: what it measures, on which data, and which way is better."""

from __future__ import annotations

import re
from typing import Iterable, Mapping

_ACCURACY = {"acc", "accuracy", "accuracies"}
_LOSS = {"loss", "losses"}
_LOWER = _LOSS | set(
    "cer cost distance divergence entropy epe err error errors fid kl kld mae mape mse nll perp "  # noqa: SIM905
    "perplexity ppl rmse time wer".split()
)
_HIGHER = _ACCURACY | set(
    "ap auc bleu dice f1 iou map miou precision psnr recall return reward score ssim".split()  # noqa: SIM905
)
_VALIDATION = {"val", "valid", "validation", "dev", "eval", "evaluation"}
#: Ends the tags that only describe another.
_DERIVED = re.compile(r"/(std|min|max|mean|norm|non_finite)$|^profile/")
_CLOCKS = {"elapsed", "elapsed_time", "episodes", "epoch", "iteration"}


def direction_of(tag: str) -> str:
    """The last word that says anything decides. If none does, higher is better."""
    known = (word for word in reversed(_words(tag)) if word in _LOWER or word in _HIGHER)
    return "min" if next(known, None) in _LOWER else "max"


def default_metric(uses: Mapping[str, int]) -> str | None:
    """Validation accuracy, or else validation loss, or else the training ones.

    `uses` is the number of runs that have each tag. Of several that fit, the commonest wins.
    """

    def preference(tag: str) -> object:
        return _data(tag), measure_of(tag), -uses[tag], len(_words(tag)), tag

    return min((tag for tag in uses if measure_of(tag)), key=preference, default=None)  # type: ignore[arg-type]


def leading(tags: Iterable[str], most: int) -> list[str]:
    """What to show first: losses and accuracies, or else anything but clocks."""
    shown = [tag for tag in tags if tag not in _CLOCKS and not _DERIVED.search(tag)]
    shown = [tag for tag in shown if measure_of(tag)] or shown
    # The total comes before its parts, and each training curve before its validation curve.
    shown.sort(key=lambda tag: (len(_words(tag.rpartition("/")[2])), -measure_of(tag), tag))
    return shown[:most]


def measure_of(tag: str) -> int:
    """1 for an accuracy, 2 for a loss and 0 for anything else."""
    words = set() if _DERIVED.search(tag) else set(_words(tag))
    if "scale" in words or "weight" in words:
        return 0
    return 2 if words & _LOSS else 1 if words & _ACCURACY else 0


def _data(tag: str) -> int:
    """0 for validation, 1 for a test set and 2 for training."""
    words = set(_words(tag))
    if words & _VALIDATION:
        return 0
    # An Evaluator of any name puts that before `main`.
    return 1 if "test" in words or ("main" in tag.split("/")[1:] and "train" not in words) else 2


def _words(tag: str) -> list[str]:
    return re.findall(r"f1|[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", tag).lower())
