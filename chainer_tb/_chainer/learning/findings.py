"""The findings of a run: which are ignored, their warnings, and their Text page."""

from __future__ import annotations

import fnmatch
from typing import Callable, Iterable, Sequence

from ..._base.masking import mask
from ..._base.names import NO_FINDING
from ..._base.warnings import WarnOnce
from ..._record.values.text import Text, escape, table
from .check import Check, Finding

_MAX_NAMED = 5


class Findings:
    """`how_to_ignore` takes the names that would silence a finding, and says where they go."""

    def __init__(self, ignore: Sequence[str], how_to_ignore: Callable[[list[str]], str]) -> None:
        self._ignore, self._how_to_ignore = ignore, how_to_ignore
        self._seen: set[tuple[str, str]] = set()
        self._said: list[tuple[str, str]] = []
        self._ignored: list[str] = []
        self._faulty: set[str] = set()
        self._shown: object = None

    def add(self, check: Check, finding: Finding) -> None:
        """Warns of the subjects that are new."""
        new = [each for each in finding.subjects if (check.name, each) not in self._seen]
        self._seen.update((check.name, each) for each in new)
        wanted = [each for each in new if not self._is_ignored(check.name, each)]
        self._ignored += [f"{check.name}:{each}" for each in new if each not in wanted]
        self._faulty.update([check.name] if new else [])
        if wanted:
            more = f" and {len(wanted) - _MAX_NAMED} more" * (len(wanted) > _MAX_NAMED)
            fact = finding.fact.replace("{}", ", ".join(wanted[:_MAX_NAMED]) + more)
            names = [check.name] if more else [f"{check.name}:{each}" for each in wanted]
            advice = f"{finding.fix} If you mean it, {self._how_to_ignore(names)}."
            self._said.append((mask(fact), mask(advice)))
            WarnOnce()(fact, f"{fact} {advice}")

    def changed_page(self, checks: Iterable[Check], obstacle: str, is_last: bool) -> Text | None:
        """`obstacle` is what kept all checks from working, if anything did."""
        rows = [(each.name, each.about, self._outcome(each, obstacle, is_last)) for each in checks]
        if (rows, self._said, self._ignored) == self._shown:
            return None
        self._shown = rows, list(self._said), list(self._ignored)
        said = self._said or [(NO_FINDING, "That does not prove that the run is sound.")]
        page = "".join(
            f"<p><strong>{escape(a)}</strong></p>\n\n<p>{escape(b)}</p>\n\n" for a, b in said
        )
        page += f"<p>Ignored: {escape(', '.join(self._ignored))}</p>\n\n" * bool(self._ignored)
        return Text(page + table(rows, ["check", "looks for", "outcome"]), markdown=True)

    def _outcome(self, check: Check, obstacle: str, is_last: bool) -> str:
        if check.name in self._faulty:
            return "found"
        if check.obstacle:
            return f"not checked: {obstacle or check.obstacle}"
        # One that still wants more has a suspicion, and has seen too little to settle it.
        return "not found" if is_last and not check.wants_more else "not found so far"

    def _is_ignored(self, check: str, subject: str) -> bool:
        names = check, subject, f"{check}:{subject}"
        return any(n == p or fnmatch.fnmatchcase(n, p) for n in names for p in self._ignore)
