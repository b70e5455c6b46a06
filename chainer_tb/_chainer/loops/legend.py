"""The tag of each call site, and the Text page that gives the source line behind each tag."""

from __future__ import annotations

import itertools
from typing import Any, Iterator, NamedTuple

from ..._record.values.text import Text, escape, table
from .call_sites import ACCURACY, LOSS, CallSite

_MAX_TAGS, _MAX_LEFT_OUT = 40, 20


class LegendRow(NamedTuple):
    """JSON can hold it."""

    #: The name of the model whose steps it has.
    model: str
    meaning: str
    #: The place and the source of each call, outermost first.
    calls: list[list[str]]


class Legend:
    """`saved` has the curves of the start that is resumed. Their call sites keep their tags."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self.curves = {tag: LegendRow(*each) for tag, each in saved.items()}
        self._tags: dict[tuple[str, CallSite], str] = {}
        self._left_out: dict[tuple[CallSite, str], list[list[str]]] = {}
        self._described: set[str] = set()
        self._is_changed = True

    def describe(self, tag: str, model: str, site: CallSite | None, meaning: str) -> str:
        """Returns `tag`. The first description in this start stays."""
        if tag not in self._described:
            self._described.add(tag)
            self.curves[tag], self._is_changed = LegendRow(model, meaning, _calls_of(site)), True
        return tag

    def accuracy(self, prefix: str, model: str, site: CallSite) -> str | None:
        meaning = f"F.{site.function} on the outputs of the update."
        return self._tag_for(prefix, model, site, _numbered(f"{prefix}/accuracy{{}}"), meaning)

    def evaluation(self, model: str, site: CallSite, partner: CallSite | None) -> str | None:
        """It shares its prefix with `partner`, if that has no such tag yet."""
        if ("eval", site) in self._tags:
            return self._tags["eval", site]
        kind = ACCURACY if site.kind == ACCURACY else LOSS
        shared = partner and self._tags.get(("eval", partner), "").partition("/")[0]
        used = {tag.partition("/")[0] for tag in self.curves}
        prefixes = (each for each in _numbered("eval{}") if each not in used)
        names = (f"{each}/{kind}" for each in itertools.chain(filter(None, [shared]), prefixes))
        what = f"F.{site.function}" if site.kind else "A loss"
        meaning = f"{what} that fed no backward pass, as a mean weighted by batch size."
        return self._tag_for("eval", model, site, names, meaning)

    def leave_out(self, site: CallSite, reason: str) -> None:
        if (site, reason) not in self._left_out and len(self._left_out) < _MAX_LEFT_OUT:
            self._left_out[site, reason], self._is_changed = _calls_of(site), True

    def changed_page(self) -> Text | None:
        if not self._is_changed:
            return None
        self._is_changed = False
        rows = [(tag, each.meaning, each.calls) for tag, each in sorted(self.curves.items())]
        rows += [("left out", reason, calls) for (_, reason), calls in self._left_out.items()]
        page = "<p>Where each curve comes from. The step counts a model's updates.</p>\n\n"
        for name, meaning, calls in rows:
            page += f"<p><strong>{escape(name)}</strong>: {escape(meaning)}</p>\n\n"
            page += table(calls) if calls else ""
        return Text(page, markdown=True)

    def _tag_for(
        self, family: str, model: str, site: CallSite, names: Iterator[str], meaning: str
    ) -> str | None:
        if (family, site) not in self._tags:
            tag = self._saved_tag(family, site, meaning)
            if tag is None and len(self.curves) >= _MAX_TAGS:
                self.leave_out(site, f"There are {_MAX_TAGS} curves already.")
                return None
            tag = tag or next(each for each in names if each not in self.curves)
            self._tags[family, site] = self.describe(tag, model, site, meaning)
        return self._tags[family, site]

    def _saved_tag(self, family: str, site: CallSite, meaning: str) -> str | None:
        """Lines may have moved since, so their source counts first."""
        calls = _calls_of(site)
        same = [
            (each.calls != calls, tag)
            for tag, each in self.curves.items()
            if tag.startswith(family) and tag not in self._described and each.meaning == meaning
            if [source for _, source in each.calls] == [source for _, source in calls]
        ]
        return min(same)[1] if same else None


def _numbered(pattern: str) -> Iterator[str]:
    return (pattern.format(number if number > 1 else "") for number in itertools.count(1))


def _calls_of(site: CallSite | None) -> list[list[str]]:
    return [call.describe() for call in reversed(site.calls)] if site else []
