"""The one gate for text from a script or its surroundings. It turns credentials into `MASK`.

A credential in a setting, on the command line or in the environment is remembered, and from then
on it is masked wherever else it appears.
"""

from __future__ import annotations

import functools
import os
import re
import sys
import urllib.parse
from typing import Any, Dict, Iterator, Sequence

from .credentials import Odds, is_credential, is_words, odds_of

MASK = "***"
#: How many characters beyond a cut are searched for credentials.
_MARGIN = 100_000

#: Forms that are a credential under any name. Each pattern captures the secret part.
_FORMS = [
    re.compile(pattern)
    for pattern in (
        # A URL's user and password. The password may hold any character, but is not a port.
        r"://(?!git@)([^\s/:@'\"]*:(?![0-9]+[/?#])(?:(?!://)\S)*|[^\s/:@'\"]+)@",
        # The path of a web hook, and all of a URL for Apprise.
        r"://(?:hooks?\.[^/\s]+|maker\.ifttt\.com|hc-ping\.com|api\.telegram\.org)/([^\s'\"]+)",
        r"(?:://|url: )[^\s'\"]{0,100}?/(?:(?:web)?hook\w{0,2}/|services/(?=T\w+/B))([^\s'\"]+)",
        r"://(?:(?<=slack://)|(?<=discord://)|(?<=tgram://)|(?<=msteams://))([^\s'\"]+)",
        # In a query, these names leave no doubt.
        r"(?i)[?&](?:key|sig|auth|(?:x-\w+-)?signature)=([^\s&'\"]+)",
        r"Bearer ((?![a-z]+\b)[^\s'\"]+)",
        r"PRIVATE KEY-----([^-]+)",
        # Tokens that their issuers mark: GitHub, Hugging Face, GitLab, Slack, OpenAI, AWS and JWT.
        r"\b((?:gh[pousr]_|hf_|glpat-|sk-(?:\w{3,4}-)?)[A-Za-z0-9]{20}[\w-]*|xox[abp]-[0-9][\w-]+"
        r"|github_pat_\w+|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,300}\.eyJ[\w.-]+)",
    )
]
#: A name that may be a credential's, and what joins it to its value.
_NAME = re.compile(
    r"(?<![\w.-])(?=[\w.-]{0,100}?(?:pass|pw|key|token|secret|cred|auth|hook|sig|cookie))"
    r"([\w.-]{1,100})(\\?['\"]?[ \t]*(?:=(?!=)|:(?!/))[ \t]*|['\"], ?(?=['\"])|[ \t]+)",
    re.IGNORECASE,
)
#: A list or a text in quotes, or else all up to a space or to the next name.
_VALUE = re.compile(
    r"[\[(](['\"][^\])\n]*)|[bu]?'((?:\\.|[^'\n])*)|[bu]?\"((?:\\.|[^\"\n])*)"
    r"|((?:Bearer |Basic )?(?:(?![&,;][\w.-]{1,100}=|[,;)\]}'\"]{1,9}(?:\s|$))\S)*)"
)

_known: set[str] = set()
_surroundings: object = None


def mask(text: str) -> str:
    learn_surroundings()
    return mask_known(_mask_forms(text, remembers=False))


def masked_start(text: str, size: int) -> str:
    """The start of the masked text. It reads further, so as to cut no credential in two."""
    return mask(text[: size + _MARGIN])[:size]


def masked_end(text: str, size: int) -> str:
    return mask(text[-size - _MARGIN :])[-size:]


def mask_known(text: str) -> str:
    """Masks only what is known to be secret, and so costs nothing if nothing is."""
    if not _known:
        return text
    for secret in sorted((each for each in tuple(_known) if each in text), key=len, reverse=True):
        whole_word = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
        text = text.replace(secret, MASK) if len(secret) >= 8 else re.sub(whole_word, MASK, text)
    return text


def mask_settings(settings: Any) -> Any:
    """Takes dicts, lists, texts, numbers, booleans and None, and returns a masked copy."""
    learn_surroundings()
    return mask_stored(settings)


def mask_stored(settings: Any) -> Any:
    """The same, for a reader of many runs that has called `learn_surroundings` itself."""
    masked = _mask_by_name(settings, "", Odds.NONE)
    return _mask_known_in(masked) if _known else masked


class MaskedNames(Dict[str, str]):
    """The masked form of each name that is looked up. Two names never get the same one."""

    def __missing__(self, name: str) -> str:
        shown = _mask_forms(name, remembers=False) if "=" in name or ":" in name else name
        if shown != name:
            twins = sum(each.startswith(shown) for each in self.values())
            shown += f" ({twins + 1})" if twins else ""
        self[name] = shown
        return shown


def learn_surroundings() -> None:
    """Remembers the credentials in the environment and on the command line."""
    global _surroundings
    variables, words = os.environ.copy(), list(getattr(sys, "argv", ()))
    if (variables, words) != _surroundings:
        # PWD and its like hold a folder, and not a password.
        others = {k: v for k, v in variables.items() if not (odds_of(k) and os.path.isdir(v))}
        _mask_by_name([others, words], "", Odds.NONE)
        _surroundings = variables, words


def _mask_by_name(value: Any, name: str, odds: Odds) -> Any:
    if isinstance(value, dict):
        # As in the list of environment variables of a job's YAML file.
        label = value.get("name", value.get("key")) if "value" in value else None
        masked = {}
        for key, item in value.items():
            own = label if key == "value" and isinstance(label, str) else key
            inner = odds if odds is Odds.CERTAIN else max(odds_of(own), odds_of(f"{name}.{own}"))
            is_label = key == "key" and item is label and odds is not Odds.CERTAIN
            shown = _mask_forms(key, remembers=True)
            masked[shown] = _mask_by_name(item, own[-100:], Odds.NONE if is_label else inner)
        return masked
    if isinstance(value, list):
        pairs = zip(value, _odds_in_list(value))
        return [_mask_by_name(item, name, max(odds, own)) for item, own in pairs]
    if odds and is_credential(odds, str(value)):
        _remember(str(value))
        _mask_forms(str(value), remembers=True)
        return MASK
    if type(value) is not str:
        return value
    before, _, after = value.partition("=")
    if " " in after and "=" not in after and odds_of(before) is Odds.CERTAIN:
        # The value of a single argument may hold spaces.
        value = f"{before}={_mask_by_name(after, before, Odds.CERTAIN)}"
    return _mask_forms(value, remembers=True)


def _odds_in_list(items: Sequence[Any]) -> Iterator[Odds]:
    """In a list of arguments, an item may be the name of the next."""
    name = None
    for item in items:
        is_name = isinstance(name, str) and re.fullmatch(r"[\w.-]{1,100}", name)
        yield _odds_after(str(name), str(item), in_list=True) if is_name else Odds.NONE
        name = item


def _odds_after(name: str, value: str, in_list: bool) -> Odds:
    """With no "=" between them, two words need not be a name and a value."""
    if name.startswith("-"):
        return Odds.NONE if value.startswith("--") else odds_of(name)
    odds = odds_of(name)
    if in_list and name not in ("token", "secret", "pass"):
        return odds
    is_prose = is_words(value) and not re.search("[0-9]{4}|[a-z][0-9]", value)
    return odds if odds is Odds.CERTAIN and not is_prose else Odds.NONE


def _mask_forms(text: str, remembers: bool) -> str:
    masked, secrets = _find_short(text) if len(text) <= 200 else _find(text)
    for secret in secrets if remembers else ():
        _remember(secret)
    return masked


def _find(text: str) -> tuple[str, list[str]]:
    """The masked text, and the credentials that it had."""
    spans = [found.span(1) for form in _FORMS for found in form.finditer(text)]
    secrets = []
    for start, end in spans:
        user, _, password = text[start:end].partition(":")
        last = user.rpartition("/")[2]
        secrets += [password or user, *(part for part in (user, last) if not is_words(part))]
    for start, end in _values_after_names(text):
        spans.append((start, end))
        secrets.append(text[start:end])
    parts, done = [], 0
    for start, end in sorted(spans):
        parts += [text[done:start], MASK] if start >= done else []
        done = max(done, end)
    return "".join(parts) + text[done:], secrets


#: Names and values repeat from run to run.
_find_short = functools.lru_cache(maxsize=4096)(_find)


def _values_after_names(text: str) -> Iterator[tuple[int, int]]:
    done = 0
    for found in _NAME.finditer(text):
        name, joint = found.groups()
        if found.start() < done or not odds_of(name):
            continue
        # Judging only the start of a value keeps a long text from taking quadratic time.
        short: Any = _VALUE.match(text, found.end(), found.end() + 101)
        value = short[short.lastindex]
        is_pair = "=" in joint or ":" in joint
        odds = odds_of(name) if is_pair else _odds_after(name, value, in_list="," in joint)
        is_code = short.lastindex == 4 and re.match(r"[\w.]+[(\[]", value) and is_words(value)
        if is_credential(odds, value) and not is_code:  # As in a traceback: `token = next(words)`.
            whole: Any = _VALUE.match(text, found.end())
            done = whole.end()
            yield whole.span(whole.lastindex)


def _remember(secret: str) -> None:
    """Skips a very short secret, such as "test", which many ordinary texts also hold."""
    if len(secret) >= (6 if secret.isalpha() else 4) and MASK not in secret:
        decoded = urllib.parse.unquote(secret)
        _known.update([secret, decoded, urllib.parse.quote(decoded, safe="", errors="replace")])
        _known.add(repr(secret)[1:-1])


def _mask_known_in(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mask_known_in(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_mask_known_in, value))
    if type(value) is int:
        return MASK if value >= 100_000 and str(value) in _known else value
    return mask_known(value) if type(value) is str else value
