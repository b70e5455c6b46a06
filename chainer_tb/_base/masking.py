"""Keeps credentials out of what we store and send."""

import re

MASK = "***"

_NAMES = (
    r"(?:pass(?:word|wd|phrase)|secret|credential|authorization|webhook(?:[-_]url)?"
    r"|(?:api|access|auth|secret|private|license|app|account|wandb|comet)[-_]?key"
    r"|(?:api|access|auth|secret|private|oauth|bearer|refresh|session|security|bot|hf|hub"
    r"|huggingface|github|gitlab|slack|wandb|neptune|line|notify|telegram|discord)[-_]?token)"
)
#: Matches the end of a name whose words are joined by underscores.
_CREDENTIAL = re.compile(rf"(^token|(^|_){_NAMES})s?(_\d+)?$")
#: Each matches what precedes a credential, as its group, and then the credential.
_IN_TEXT = (
    r"(://[^/\s:@]*:)[^/\s]+(?=@)",  # A URL's password.
    r"(https?://)[^/\s:@]+(?=@)",  # A token in place of the user.
    r"(://hooks\.[^/\s]+/|/webhooks?/)[^\s'\"]+",  # The path of a web hook.
    r"([?&](?:key|sig|(?:x-\w+-)?signature)=)[^\s&'\"]+",  # A key in a URL's query.
    # A name, "=" or ":", and a value. A quoted value ends at its quote.
    rf"((?:(?<!\w)(?<!\w-)token|{_NAMES}s?)['\"]? ?[=:] ?['\"]?)"
    r"(?:(?<=')[^'\n]+|(?<=\")[^\"\n]+|(?:Bearer |Basic )?[^\s&'\"]+)",
)


def is_credential(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name[-100:])
    return name != "tokens" and _CREDENTIAL.search("_".join(words).lower()) is not None


def mask(text: str) -> str:
    """Masks the credentials in URLs, and each value that follows a credential's name."""
    for pattern in _IN_TEXT if ":" in text or "=" in text else ():
        text = re.sub(pattern, rf"\1{MASK}", text, flags=re.IGNORECASE)
    return text
