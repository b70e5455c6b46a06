"""The rows of the table of runs. Some writers spread one training over several folders."""

from __future__ import annotations

import collections
import dataclasses
from pathlib import PurePosixPath
from typing import Any, Iterator, NamedTuple, Sequence

from ..._base.tag_words import TEST, TRAINING, VALIDATION
from .summary import RunSummary
from .tag_summary import TagSummary

#: In the order in which they stand in for a tag that is given without its folder.
_PARTS = (*sorted(VALIDATION, reverse=True), *sorted(TEST), *sorted(TRAINING))


class Part(NamedTuple):
    """One of a row's folders."""

    #: It comes before each of the folder's tags.
    prefix: str
    summary: RunSummary


@dataclasses.dataclass
class Row:
    """Each column is an attribute. None is an empty cell.

    `rows_of` makes it, `health.judge` fills in how it is doing, and `Sweep.table` ranks a copy.
    """

    run: str
    path: str
    #: The folder whose status is the row's.
    main: RunSummary
    #: All its folders. If two have one tag, the first counts.
    parts: list[Part]
    #: One of the words in docs/reference/watching.md.
    status: str = "unknown"
    cause: str = ""
    is_live: bool = False
    #: Its loss is finite, but has grown out of all proportion.
    has_blown_up: bool = False
    #: What `LearningReport` has found first.
    finding: str = ""
    #: For each sign of divergence, its tag and the last step that is known to be before it.
    sound_until: dict[str, int] = dataclasses.field(default_factory=dict)
    #: The folder and the tag that it is ranked by.
    metric: tuple[RunSummary, str] | None = None
    best: float | None = None
    best_step: int | None = None
    last: float | None = None
    snapshot: str = ""
    #: What else to know of the best value and of the snapshot.
    remark: str = ""

    @property
    def summaries(self) -> list[RunSummary]:
        return [summary for _, summary in self.parts]

    @property
    def tags(self) -> dict[str, TagSummary]:
        if len(self.parts) == 1:
            return self.main.tags
        return {pre + k: v for pre, part in self.parts[::-1] for k, v in part.tags.items()}

    @property
    def hparams(self) -> dict[str, Any]:
        if len(self.parts) == 1:
            return self.main.hparams
        return {
            name: value for part in self.summaries[::-1] for name, value in part.hparams.items()
        }

    @property
    def code(self) -> dict[str, str]:
        return next(filter(None, (part.code for _, part in self.parts)), {})

    @property
    def last_step(self) -> int | None:
        return max((each.last_step for each in self.tags.values()), default=None)

    @property
    def detail(self) -> str:
        return "; ".join(filter(None, (self.cause, self.remark)))

    @property
    def condition(self) -> str:
        """The status and its cause, as one phrase."""
        status = "" if self.cause.startswith(self.status) else self.status
        return ": ".join(filter(None, (status, self.cause)))

    @property
    def is_in_trouble(self) -> bool:
        troubles = "failed", "diverged", "stalled", "killed", "silent"
        return self.status in troubles or self.has_blown_up or bool(self.finding)

    @property
    def active_at(self) -> float:
        """When it last started or wrote. A file server's clock may be late, so ours counts too."""
        started = self.main.status.time if self.main.status else 0.0
        return max(started, *(max(run.changed_at, run.written_at) for run in self.summaries))

    @property
    def is_cut_short(self) -> bool:
        """Whether it has stopped before its end, or has yet to get there."""
        return self.status not in ("finished", "ended", "diverged", "unknown")

    def find(self, keys: Sequence[str]) -> tuple[RunSummary, str] | None:
        """The folder and the tag of the first key that it has. A key may lack its prefix."""
        for key in keys:
            whole = ((part, key[len(pre) :]) for pre, part in self.parts if key.startswith(pre))
            for part, tag in (*whole, *((part, key) for part in self.summaries)):
                if tag in part.tags:
                    return part, tag
        return None


def rows_of(runs: Sequence[RunSummary]) -> Iterator[Row]:
    left = {each.run.folder.parts: each for each in runs if each.points is not None}
    inside: dict[tuple[str, ...], list[RunSummary]] = collections.defaultdict(list)
    for folder, each in left.items():
        inside[folder[:-1]].append(each)
    for folder in sorted(inside):
        parent = left.get(folder)
        others = [each for each in inside[folder] if each.run.folder.parts in left]
        row = _with_parts(parent, others)
        for each in row.summaries if row else ():
            del left[each.run.folder.parts]
        if row is not None and (row.tags or row.hparams or row.main.status):
            yield row
    for each in left.values():
        yield Row(each.run.name, str(each.run.home), each, [Part("", each)])


def _with_parts(parent: RunSummary | None, inside: list[RunSummary]) -> Row | None:
    """The row of a folder, if the runs inside belong to it. `parent` is the folder's own run.

    Keras writes one training as `train` and `validation`. TensorFlow's estimators write `eval`
    inside the training's folder.
    """
    named = {each.run.folder.name.lower(): each for each in inside}
    parts = [Part(f"{named[n].run.folder.name}/", named[n]) for n in _PARTS if n in named]
    train = next((named[name] for name in sorted(TRAINING) if name in named), None)
    if train is not None and len(parts) > 1:
        if parent is not None and not parent.tags:  # It holds only hyperparameters.
            parts += [Part("", each) for each in (parent, *_hparams_folders(parent, inside))]
        folder, above = train.run.folder.parent, PurePosixPath(train.run.name).parent
        return Row(str(above) if above.name else folder.name, str(folder), train, parts)
    if parent is None or parent.status is not None or parent.run.source is not None:
        return None
    parts = parts if parent.tags and train is None else []
    parts += [Part("", each) for each in _hparams_folders(parent, inside)]
    return Row(parent.run.name, str(parent.run.home), parent, [Part("", parent), *parts])


def _hparams_folders(parent: RunSummary, inside: list[RunSummary]) -> list[RunSummary]:
    """What another writer's `add_hparams` has made for the curves in `parent`, newest first.

    If a script has called it for several trials, each of those stays a row.
    """
    files = parent.points.files if parent.points else []
    starts = [each.time for each in files if each.time <= parent.began_at]
    calls = [
        (each.points.last_time, each)
        for each in inside
        if each.points and each.points.hparams and each.run.folder.name.lower() not in _PARTS
    ]
    since = max(starts, default=0.0) if parent.tags else 0.0
    current = [each.hparams for time, each in calls if time >= since]
    if not current or any(each != current[0] for each in current):
        return []
    calls.sort(key=lambda call: -call[0])
    return [each for _, each in calls if each.hparams == current[0]]
