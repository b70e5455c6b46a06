"""The layout of the Custom Scalars dashboard."""

from __future__ import annotations

import dataclasses
import re
import zlib
from typing import Dict, Iterable, List, Mapping, Tuple, Union

from tensorboardX.proto import layout_pb2
from tensorboardX.proto.event_pb2 import Event

from ..._base.selection import Selection
from ..tfevents import encoding
from ..tfevents.contents import LAYOUT_TAG

ChartsArgument = Union[Mapping[str, Union[str, List[str], Tuple[str, str, str]]], bool, None]

#: Ready charts by category and title, as `SummaryWriter` makes them.
Drawn = Dict[Tuple[str, str], layout_pb2.Chart]

_SPLIT = re.compile(r"(train(ing)?|test|val(id(ation)?)?|dev|eval(uation)?)(_?\d+)?", re.IGNORECASE)
_PROFILE = re.compile("profile/(update_)?ms/")
_BAND = ("mean", "min", "max")
OWN, _OVERLAYS, _RANGES = "charts", "overlays", "ranges"
_SMALL_BYTES = 2048


def check_charts(charts: ChartsArgument) -> ChartsArgument:
    if charts is None or charts is False:
        return charts
    if not isinstance(charts, Mapping):
        raise TypeError(f"charts must be a dict from title to keys, None or False, not {charts!r}.")
    for title, keys in charts.items():
        sized = isinstance(keys, (str, list)) or (isinstance(keys, tuple) and len(keys) == 3)
        if not (sized and keys and all(isinstance(text, str) for text in (title, *keys))):
            raise TypeError(
                f"charts[{title!r}] must be a list of keys or patterns for lines, or a tuple "
                f"(value, lower, upper) for a band, not {keys!r}."
            )
    return {title: [keys] if isinstance(keys, str) else keys[:] for title, keys in charts.items()}


@dataclasses.dataclass
class Charts:
    """The user's own charts: the argument `charts`, and those that were drawn later."""

    given: ChartsArgument = None
    drawn: Drawn = dataclasses.field(default_factory=dict)


def _measure(tag: str) -> str:
    """What a tag measures, without the data or task that it was measured on."""
    profile = _PROFILE.match(tag)
    if profile:
        return profile[0] + "*"
    parts = tag.split("/")
    if "main" in parts[:-1]:
        return "/".join(parts[parts.index("main") + 1 :])
    return "/".join(parts[1:]) if len(parts) > 1 and _SPLIT.fullmatch(parts[0]) else tag


class ChartLayout:
    """Learns the run's scalar tags, groups them into charts, and says when to write those.

    Attributes:
        count: How many layouts were written. Each takes the next step of its own tag.
        digest: Tells whether the last of them is still right.
        is_stale: Whether it may not be.
        due_at: A large layout waits until the run has written this many bytes.
    """

    def __init__(self, charts: Charts, count: int = 0, digest: int | None = 0) -> None:
        self.count = count
        self.digest = digest
        self.is_stale = True
        self._off = charts.given is False
        given = charts.given if isinstance(charts.given, Mapping) else {}
        self._custom = {title: (keys, Selection(keys)) for title, keys in given.items()}
        self._drawn = charts.drawn
        self._last_event = b""
        self._inherited: Drawn = {}
        self._tags: set[str] = set()
        self._overlays: dict[str, list[str]] = {}
        self._bands: list[str] = []
        self.due_at = 0

    def add(self, tags: Iterable[str]) -> None:
        for tag in tags:
            if not self._off and tag not in self._tags and self._add(tag):
                self.is_stale = True

    def follow(self, event: bytes, keep_own: bool = False) -> None:
        """Continues from a layout in the history. `keep_own` keeps the user's charts in it."""
        body, self._last_event = encoding.body_of(event), event
        self.count = encoding.step_of(event) + 1
        self.digest = 0 if body == _body([]) else zlib.crc32(body)
        if keep_own and not (self._off or self._custom):
            (value,) = Event.FromString(event).summary.value
            categories = layout_pb2.Layout.FromString(value.tensor.string_val[0]).category
            own = (each for each in categories if each.title not in (_OVERLAYS, _RANGES))
            self._inherited = {(each.title, c.title): c for each in own for c in each.chart}

    def with_charts(self, charts: Charts) -> ChartLayout:
        """A layout that continues from this one, with other charts and no tags yet."""
        layout = ChartLayout(charts)
        if self._last_event:
            layout.follow(self._last_event, keep_own=True)
        return layout

    def changes(self, when: float) -> list[bytes]:
        """The next layout event, or none if the charts are as they were."""
        body = self._current_body()
        if zlib.crc32(body) == self.digest or not (body or self.count):
            return []
        return [encoding.event(when, self.count, body or _body([]))]

    def note_written(self, changes: list[bytes], written: int) -> None:
        for event in changes:
            self.follow(event)
            self.due_at = written + len(event) if len(event) > _SMALL_BYTES else 0
        self.is_stale = False

    def _add(self, tag: str) -> bool:
        """Returns whether the tag may have changed the layout."""
        self._tags.add(tag)
        changed = any(tag in selection for _, selection in self._custom.values())
        measure = _measure(tag)
        # `holdout/gen/loss` joins `gen/loss`: an Evaluator can have any name.
        shorter = [tag.split("/", 1)[1]] if measure == tag and tag.count("/") > 1 else []
        for title in (measure, *shorter):
            self._overlays.setdefault(title, []).append(tag)
            changed = changed or len(self._overlays[title]) > 1
        stem, _, last = tag.rpartition("/")
        if last in _BAND and all(f"{stem}/{name}" in self._tags for name in _BAND):
            self._bands.append(stem)
            changed = True
        return changed

    def _current_body(self) -> bytes:
        """The event body, or nothing while there is no chart."""
        overlays = [
            lines(title, tags)
            for title, tags in sorted(self._overlays.items())
            if len(tags) > 1 and any(_measure(tag) == title for tag in tags)
        ]
        bands = [band(stem, *(f"{stem}/{name}" for name in _BAND)) for stem in sorted(self._bands)]
        named = {OWN: self._own()}
        for (category, _), chart in {**self._inherited, **self._drawn}.items():
            named.setdefault(category, []).append(chart)
        groups = (*named.items(), (_OVERLAYS, overlays), (_RANGES, bands))
        categories = [layout_pb2.Category(title=t, chart=charts) for t, charts in groups if charts]
        return _body(categories) if categories else b""

    def _own(self) -> list[layout_pb2.Chart]:
        charts = []
        for title, (keys, selection) in self._custom.items():
            tags = [tag for tag in self._tags if tag in selection]
            if isinstance(keys, tuple) and self._tags.issuperset(keys):
                charts.append(band(title, *keys))
            elif isinstance(keys, list) and tags:
                charts.append(lines(title, tags))
        return charts


def lines(title: str, tags: Iterable[str]) -> layout_pb2.Chart:
    return matching(title, [re.escape(encoding.valid_text(tag)) + "$" for tag in sorted(tags)])


def matching(title: str, patterns: Iterable[str]) -> layout_pb2.Chart:
    """TensorBoard takes the patterns as regexes, and anchors only their start."""
    return layout_pb2.Chart(title=encoding.valid_text(title), multiline={"tag": list(patterns)})


def band(title: str, value: str, lower: str, upper: str) -> layout_pb2.Chart:
    series = {"value": value, "lower": lower, "upper": upper}
    return layout_pb2.Chart(title=title, margin={"series": [series]})


def _body(categories: list[layout_pb2.Category]) -> bytes:
    tensor = encoding.string_tensor(layout_pb2.Layout(category=categories).SerializeToString())
    return encoding.summary_body(encoding.plugin_value(LAYOUT_TAG, "custom_scalars", tensor))
