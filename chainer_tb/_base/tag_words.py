"""The words of a tag, and whether they name held-out data."""

from __future__ import annotations

import functools
import re

VALIDATION = frozenset(["dev", "eval", "evaluation", "val", "valid", "validation"])
TEST = frozenset(["test", "testing"])
TRAINING = frozenset(["train", "training"])


@functools.lru_cache(maxsize=1 << 16)
def words_of(tag: str) -> tuple[str, ...]:
    """Splits `val_RMSELoss` and `lossD`, but not `mIoU`. It leaves out settings, as in `k=5`."""
    text = re.sub(r"[^/]*=[^/]*", "", tag)
    text = re.sub(r"(?<=[A-Za-z]{2})(?=[A-Z][a-z])|(?<=[a-z]{3})(?=[A-Z])", " ", text).lower()
    text = re.sub(r"cross.entropy", "crossentropy", text)
    return tuple(re.findall(r"(?:f1|r2|top1|[0-9]d)(?![a-z0-9])|[a-z]+|[0-9]+", text))


@functools.lru_cache(maxsize=1 << 16)
def held_out_words(tag: str) -> frozenset[str]:
    """Empty unless the tag is of a validation or a test."""
    words = words_of(tag)
    if not TRAINING.isdisjoint(words):
        return frozenset()
    # An Evaluator of any name puts that before `main`.
    evaluator = words_of(tag.partition("/main/")[0]) if "/main/" in tag else ()
    return (VALIDATION | TEST).intersection(words) or frozenset(evaluator)
