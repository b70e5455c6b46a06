"""Tells a credential from an ordinary setting, by its name and, if that is unclear, its value."""

from __future__ import annotations

import enum
import functools
import re

#: Before "key", "token", "pass" or "hook", these words leave no doubt.
_SERVICES = (
    "access|account|admin|anthropic|api|app|auth|aws|azure|bearer|bot|clearml|client|comet|consumer"
    "|database|db|discord|encryption|ftp|gcp|github|gitlab|google|hf|hub|huggingface|kaggle|license"
    "|mail|mlflow|mongo|mysql|neptune|notify|oauth|openai|pg|postgres|private|proxy|redis|refresh"
    "|secret|security|signing|slack|smtp|ssh|teams|telegram|wandb"
)
#: And these make them ordinary, as in `forward_pass` and `eos_token`.
_ORDINARY = (
    "added|backward|band|blank|bos|cache|class|cls|delimiter|end|eos|final|first|forward|high|last"
    "|low|mask|max|min|multi|n|next|num|one|pad|padding|per|placeholder|prng|public|random|rng"
    "|second|seed|sep|single|sort|sos|special|start|stop|two|unk|unknown"
)
#: A name that ends in one of these is about a credential, and does not hold it.
_ABOUT = "col|column|dim|dir|env|field|file|filename|len|length|name|path|size|type|var|weight"

# These match a name in lower case, with its words joined by underscores.
_NEVER = re.compile(rf"(^|_)(({_ORDINARY})_(key|token|pass|hook)|{_ABOUT})s?$|^tokens$")
_ALWAYS = re.compile(
    r"(pass(word|wd|phrase|code)|secret|credential|authorization|web_?hook(_ur[il])?)s?$"
    rf"|(^|_)(({_SERVICES})_?(key|token|pass|pwd?|hook)s?(_id|_ur[il])?|pwd?|creds)$|^token$"
    r"|(^|_)(password|passwd|(api|secret|access|private)_?(key|token))_"
)
_LIKELY = re.compile(r"(^|_)(pass|token|cookie)$")
_POSSIBLE = re.compile(r"(^|_)(keys?|hook(_ur[il])?|auth|sig|signature|secret_\w+)$")

_WORD = re.compile(r"([a-z]{1,14}|([A-Z][a-z]{2,13}){1,4}|[A-Za-z]{1,4})[0-9]{0,3}|[0-9]{0,5}")
#: A short number, one character, or a word of a vocabulary such as `<s>`.
_SYMBOL = re.compile(r"-?[0-9.]{1,3}|[0-9]\.[0-9]+|.|<.*>|\[[A-Z]+\]", re.DOTALL)


class Odds(enum.IntEnum):
    """How likely it is that a name is a credential's."""

    NONE = 0
    #: As for `image_key`, which is ordinary if it holds words such as "main/loss".
    POSSIBLE = 1
    #: As for `my_token`, which is ordinary only if it holds a symbol or a short number.
    LIKELY = 2
    CERTAIN = 3


@functools.lru_cache(maxsize=4096)
def odds_of(name: str) -> Odds:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name[-100:])
    joined = "_".join(words).lower()
    if _NEVER.search(joined):
        return Odds.NONE
    patterns = (_ALWAYS, Odds.CERTAIN), (_LIKELY, Odds.LIKELY), (_POSSIBLE, Odds.POSSIBLE)
    return next((odds for pattern, odds in patterns if pattern.search(joined)), Odds.NONE)


def is_credential(odds: Odds, value: str) -> bool:
    """Whether `value` is secret under a name that has these `odds`."""
    if not odds or value in ("", "None", "True", "False", "null", "true", "false"):
        return False
    if odds is Odds.POSSIBLE:
        return not (is_words(value) or _SYMBOL.fullmatch(value))
    return odds is Odds.CERTAIN or not _SYMBOL.fullmatch(value)


def is_words(text: str) -> bool:
    """Whether it is a few ordinary words, as a key of a log, a path or a sentence is."""
    return len(text) <= 100 and all(map(_WORD.fullmatch, re.split(r"[-/_.,;@= ()[\]]", text)))
