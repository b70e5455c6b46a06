"""Choosing keys by name or glob pattern."""

from __future__ import annotations

import difflib
from fnmatch import fnmatchcase
from typing import Iterable

from ._warnings import WarnOnce


def matches(key: str, pattern: str) -> bool:
    """A name matches itself, even when it has brackets."""
    return key == pattern or fnmatchcase(key, pattern)


class Selection:
    """One pattern, several, or None for every key."""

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

    def __contains__(self, key: str) -> bool:
        return self.rank(key) is not None

    def rank(self, key: str) -> int | None:
        """The place of the first pattern that selects `key`."""
        if self.patterns is None:
            return 0
        return next((i for i, pattern in enumerate(self.patterns) if matches(key, pattern)), None)

    def names(self, key: str) -> bool:
        """Whether `key` was asked for by its own name."""
        return key in (self.patterns or ())

    def warn_unmatched(self, keys: Iterable[object], warn: WarnOnce) -> None:
        if not self.patterns:
            return
        known = sorted(set(map(str, keys)))
        for pattern in self.patterns:
            if not any(matches(key, pattern) for key in known):
                close = difflib.get_close_matches(pattern, known, n=5, cutoff=0.4) or known[:5]
                hint = (
                    f"Close keys: {', '.join(map(repr, close))}." if close else "There were none."
                )
                warn(
                    ("unmatched", pattern),
                    f"{pattern!r} in {self._argument} never matched a key. {hint}",
                )
