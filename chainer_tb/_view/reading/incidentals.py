"""What differs between the runs of one setting: the seed, the folder, the device and the resume."""

from __future__ import annotations

import contextlib
import functools
import re
import shlex
from pathlib import PurePath
from typing import Any, Iterator, Mapping, Sequence

from ..._base.tag_words import words_of

#: Each matches the words of a hyperparameter's own name, joined by spaces.
_SEED = re.compile(r"(?!n |num )(\w+ )*\w*seed( (everything|id|idx|index|no|number|offset|value))?")
_OTHER_SEED = re.compile(r"random state|rng|rep|repeat (id|idx|index)|run (id|idx|index|no|number)")
_DEVICE = re.compile(r"((use|no|main) )?(gpu|cuda|device)s?( ?(ids?|index|no|[0-9]+))?|local rank")
_RESUME = re.compile(r"(auto ?)?(resume|restore)( \w+)*|auto ?load|start (epoch|iter\w*|step)")
#: The rest count only where the value is text, since `out` may also be a layer's size.
_FILE_TO_RESUME = re.compile(r"(load )?(snapshot|checkpoint|ckpt)( (path|file))?|load")
_OUTPUT = re.compile(
    r"out|(default root|(out|output|result|log|save|checkpoint|ckpt|snapshot|work|exp|experiment|"
    r"run|tb|tensorboard|summary)s?) ?(dir|directory|folder|path|root|file)( name)?"
)
#: These count only where the value is seen to name the run's folder.
_PERHAPS_OUTPUT = re.compile(
    r"(output|result|log|save|dir|folder|prefix|tag)s?|((run|exp|experiment|job|save|out) ?)?name|"
    r"model ?(dir|path)"
)
#: As in lr0.1_seed3, adam/s1 and rep-2.
_SEED_IN_TEXT = re.compile(
    r"(?i)[-_/ ,]?(?:(?:random_?)?seed[-_= ]?|(?<![a-z])(?:s|rep[-_]?))[0-9]+(?![0-9a-z]|\.[0-9])"
)


def is_seed(name: str) -> bool:
    words = _own_words(name)
    return bool(_SEED.fullmatch(words) or _OTHER_SEED.fullmatch(words))


def incidental_names(runs: Sequence[tuple[Mapping[str, Any], str]]) -> set[str]:
    """`runs` has the hyperparameters and the path of each."""
    found: set[str] = set()
    for hparams, path in runs:
        found.update(k for k, v in hparams.items() if k not in found and _is_incidental(k, v, path))
    return found


def without_seed(text: str) -> str:
    return _SEED_IN_TEXT.sub("", text).strip("-_/ ,")


def without_incidentals(name: str, value: Any, path: str) -> Any:
    """A command line, or the name of a file, may hold them among other things."""
    if not isinstance(value, str):
        return value
    if name == "command_line":
        with contextlib.suppress(ValueError):
            return " ".join(_kept_words(shlex.split(value), path))
    return without_seed(value) if "seed" in value.lower() else value


def _is_incidental(name: str, value: Any, path: str) -> bool:
    kind = _kind_of(name)
    if kind == "always" or not isinstance(value, str):
        return kind == "always"
    if kind == "text" or not (kind or "/" in value or "\\" in value):
        return bool(kind)
    parts = [part for part in PurePath(value).parts if part != ".."]
    own = PurePath(path).parts
    ends = (list(own[start : start + len(parts)]) for start in range(len(own))[-len(parts) - 1 :])
    return len(parts) >= (1 if kind else 2) and parts in ends


@functools.lru_cache(maxsize=1 << 16)
def _kind_of(name: str) -> str:
    words = _own_words(name)
    if is_seed(name) or _RESUME.fullmatch(words) or _DEVICE.fullmatch(words):
        return "always"
    if _OUTPUT.fullmatch(words) or _FILE_TO_RESUME.fullmatch(words):
        return "text"
    return "perhaps" if _PERHAPS_OUTPUT.fullmatch(words) else ""


def _own_words(name: str) -> str:
    return " ".join(words_of(name.rpartition(".")[2]))


def _kept_words(words: list[str], path: str) -> Iterator[str]:
    """Takes `--name value`, `--name=value`, `name=value` and values by themselves."""
    while words:
        word = words.pop(0)
        name, joint, value = word.partition("=")
        if not joint and re.match("--?[A-Za-z]", word):
            if words and not re.match("--?[A-Za-z]", words[0]):
                value = words.pop(0)
                word = f"{word} {value}"
        elif not joint:
            name, value = "", word
        if not _is_incidental(name, value, path):
            yield word
