"""The layout of the Custom Scalars dashboard."""

from __future__ import annotations

import re
from typing import List, Literal, Mapping, Tuple, Union

from tensorboardX.proto import layout_pb2

from .._events import encoding
from .._selection import matches

ChartsArgument = Union[
    Mapping[str, Union[str, List[str], Tuple[str, str, str]]], Literal[False], None
]

_SPLIT = re.compile(r"(train(ing)?|test|val(id(ation)?)?|dev|eval(uation)?)(_?\d+)?", re.IGNORECASE)
_BAND = ("mean", "min", "max")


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


def _measure(tag: str) -> str:
    """What a tag measures, without the data or task that it was measured on."""
    parts = tag.split("/")
    if "main" in parts[:-1]:
        return "/".join(parts[parts.index("main") + 1 :])
    return "/".join(parts[1:]) if len(parts) > 1 and _SPLIT.fullmatch(parts[0]) else tag


class Layout:
    """Learns the run's scalar tags one by one and groups them into charts."""

    def __init__(self, charts: ChartsArgument) -> None:
        self._off = charts is False
        self._custom = charts or {}
        self._tags: set[str] = set()
        self._overlays: dict[str, list[str]] = {}
        self._bands: list[str] = []

    def add(self, tag: str) -> bool:
        """Returns whether the tag may have changed the layout."""
        if self._off or tag in self._tags:
            return False
        self._tags.add(tag)
        changed = any(matches(tag, key) for keys in self._custom.values() for key in keys)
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

    def body(self) -> bytes:
        """The event body, or nothing while there is no chart."""
        overlays = [
            _lines(title, tags)
            for title, tags in sorted(self._overlays.items())
            if len(tags) > 1 and any(_measure(tag) == title for tag in tags)
        ]
        bands = [_band(stem, *(f"{stem}/{name}" for name in _BAND)) for stem in sorted(self._bands)]
        categories = [
            layout_pb2.Category(title=title, chart=charts)
            for title, charts in (
                ("charts", self._own()),
                ("overlays", overlays),
                ("ranges", bands),
            )
            if charts
        ]
        return _body(categories) if categories else b""

    def _own(self) -> list[layout_pb2.Chart]:
        charts = []
        for title, keys in self._custom.items():
            tags = [tag for tag in self._tags if any(matches(tag, key) for key in keys)]
            if isinstance(keys, tuple) and self._tags.issuperset(keys):
                charts.append(_band(title, *keys))
            elif isinstance(keys, list) and tags:
                charts.append(_lines(title, tags))
        return charts


def _lines(title: str, tags: list[str]) -> layout_pb2.Chart:
    # TensorBoard takes these as regexes and anchors only their start.
    patterns = [re.escape(tag) + "$" for tag in sorted(tags)]
    return layout_pb2.Chart(title=title, multiline={"tag": patterns})


def _band(title: str, value: str, lower: str, upper: str) -> layout_pb2.Chart:
    series = {"value": value, "lower": lower, "upper": upper}
    return layout_pb2.Chart(title=title, margin={"series": [series]})


def _body(categories: list[layout_pb2.Category]) -> bytes:
    tensor = encoding.string_tensor(layout_pb2.Layout(category=categories).SerializeToString())
    return encoding.summary_body(
        encoding.plugin_value("custom_scalars__config__", "custom_scalars", tensor)
    )


#: Replaces a layout that is no longer wanted.
NO_CHARTS = _body([])
