"""Choosing keys by name or glob pattern."""

from __future__ import annotations

import difflib
import fnmatch
import re
from typing import Iterable

from .warnings import WarnOnce

#: Looking for close keys takes time for each key, so only this many patterns get a hint.
_MAX_HINTS = 10


class Selection:
    """One pattern, several, or None for every key. A name matches itself, brackets and all."""

    def __init__(self, patterns: str | Iterable[str] | None, argument: str = "entries") -> None:
        self._argument = argument
        self.patterns: list[str] | None = None
        if patterns is not None:
            one = isinstance(patterns, str) or not isinstance(patterns, Iterable)
            self.patterns = [patterns] if one else list(patterns)  # type: ignore[list-item]
            if not all(isinstance(pattern, str) for pattern in self.patterns):
                raise TypeError(
                    f"{argument} must be a key, a glob pattern or a list of them, not {patterns!r}."
                )
        self._ranks = {name: rank for rank, name in enumerate(dict.fromkeys(self.patterns or ()))}
        self._globs = {
            name: re.compile(fnmatch.translate(name))
            for name in self._ranks
            if re.search(r"[*?[]", name)
        }

    def __contains__(self, key: str) -> bool:
        is_named = self.patterns is None or key in self._ranks
        return is_named or any(glob.match(key) for glob in self._globs.values())

    def rank(self, key: str) -> int | None:
        """The place of the first pattern that selects `key`."""
        if self.patterns is None:
            return 0
        found = [key, *(name for name, glob in self._globs.items() if glob.match(key))]
        return min((self._ranks[name] for name in found if name in self._ranks), default=None)

    def names(self, key: str) -> bool:
        """Whether `key` was asked for by its own name."""
        return key in self._ranks

    def warn_unmatched(self, keys: Iterable[object], warn: WarnOnce) -> None:
        if not self.patterns:
            return
        known = set(map(str, keys))
        unmatched = [
            name
            for name in self._ranks
            if name not in known
            and not (name in self._globs and any(map(self._globs[name].match, known)))
        ]
        for number, pattern in enumerate(unmatched):
            hint = "" if known else " There were none."
            if known and number < _MAX_HINTS:
                close = difflib.get_close_matches(pattern, known, 5, 0.4) or sorted(known)[:5]
                hint = f" Close keys: {', '.join(map(repr, close))}."
            warn(
                ("unmatched", pattern),
                f"{pattern!r} in {self._argument} never matched a key.{hint}",
            )
