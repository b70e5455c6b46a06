"""Reads the entries of a log file: a JSON array, JSON Lines, or several of them joined."""

from __future__ import annotations

import codecs
import json
import re
from pathlib import Path
from typing import Any, Iterable, NamedTuple

MAX_BYTES = 1 << 30
MAX_DEPTH = 100

_START = re.compile(r'\s*(\[\s*)?(\{\s*("|\}|$)|\]\s*($|\[)|$)')
_SPACE = re.compile(r"[\s\ufeff]*")
_UNFINISHED_TOKEN = re.compile(r"[\w.+\\-]*\s*\Z")
_NESTED = frozenset((list, dict))
_decode = json.JSONDecoder().raw_decode


class BadFileError(Exception):
    """A file that cannot be used. The message has the place and the cause, but not the file."""


class NotALogError(BadFileError):
    """A file that never was a training log."""


class Parsed(NamedTuple):
    entries: list[dict[str, Any]]
    #: The line at which the file was cut off, if it was.
    cut_at: int | None = None


def read_entries(path: Path) -> Parsed:
    with path.open("rb") as file:
        if not _START.match(_text(file.read(4096), errors="replace")):
            raise NotALogError("line 1: not a training log: it does not start with a JSON object")
    text = read_text(path)
    try:
        parsed = _parse(text)
    except RecursionError:
        raise BadFileError(f"values are nested more than {MAX_DEPTH} deep") from None
    except json.JSONDecodeError as error:
        raise BadFileError(describe(error)) from None
    except ValueError as error:  # A whole number of thousands of digits.
        raise BadFileError(str(error).partition(";")[0]) from None
    for number, entry in enumerate(parsed.entries, 1):
        if type(entry) is not dict:
            raise BadFileError(f"entry {number}: expected a JSON object, found {entry!r:.30}")
        if not _NESTED.isdisjoint(map(type, entry.values())) and is_too_deep(entry):
            raise BadFileError(f"entry {number}: values are nested more than {MAX_DEPTH} deep")
    return parsed


def read_text(path: Path) -> str:
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise BadFileError(f"it has {size:,} bytes, and the limit is {MAX_BYTES:,}")
    try:
        return _text(path.read_bytes())
    except UnicodeDecodeError as error:
        raise BadFileError(
            f"byte {error.start}: not valid {error.encoding}; save the file as UTF-8"
        ) from None


def describe(error: json.JSONDecodeError) -> str:
    return f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}"


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [child for item in level for child in _children(item) if type(child) in _NESTED]
        if not level:
            return False
    return True


def _children(value: Any) -> Iterable[object]:
    return value.values() if type(value) is dict else value


def _text(data: bytes, errors: str = "strict") -> str:
    # Incremental, so that a cut inside a character is no error. A power cut can leave zeros.
    decoder = codecs.getincrementaldecoder(json.detect_encoding(data))(errors)
    return decoder.decode(data).rstrip("\0")


def _parse(text: str) -> Parsed:
    entries: list[Any] = []
    position = _skip(text, 0)
    # An error counts the lines before it, so after the first, arrays are not tried whole.
    by_item = False
    try:
        while position < len(text):
            if by_item and text[position] == "[":
                position = _skip(text, _parse_unfinished_array(text, position, entries))
                continue
            try:
                value, end = _decode(text, position)
            except json.JSONDecodeError:
                if text[position] != "[":
                    raise
                by_item = True
            else:
                entries += value if type(value) is list else [value]
                position = _skip(text, end)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or _UNFINISHED_TOKEN.match(text, error.pos):
            return Parsed(entries, text.count("\n", 0, len(text.rstrip())) + 1)
        raise
    return Parsed(entries)


def _parse_unfinished_array(text: str, position: int, entries: list[Any]) -> int:
    """Takes the items one at a time, so that those before an error are kept."""
    while text[position : position + 1] in ("[", ","):
        position = _skip(text, position + 1)
        if text.startswith("]", position):
            break
        value, position = _decode(text, position)
        entries.append(value)
        position = _skip(text, position)
    if not text.startswith("]", position):
        raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
    return position + 1


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space is not None
    return space.end()
