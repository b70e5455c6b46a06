"""Keeps credentials out of what we store and send."""

import re

MASK = "***"

#: Matches the end of a name whose words are joined by underscores.
_CREDENTIAL = re.compile(
    r"(^token|(^|_)(pass(word|wd|phrase)|secret|credential|authorization|webhook(_url)?"
    r"|(api|access|auth|secret|private|license|app|account|wandb|comet)_?key"
    r"|(api|access|auth|secret|private|oauth|bearer|refresh|session|security|bot|hf|hub|huggingface"
    r"|github|gitlab|slack|wandb|neptune|line|notify|telegram|discord)_?token))s?(_\d+)?$"
)
_PASSWORD_IN_URL = re.compile(r"(://[^/\s:@]*:)[^/\s@]+@")


def is_credential(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name[-100:])
    return name != "tokens" and _CREDENTIAL.search("_".join(words).lower()) is not None


def mask(text: str) -> str:
    return _PASSWORD_IN_URL.sub(rf"\1{MASK}@", text)
