"""The rows of the table of runs, and which hyperparameters get a column."""

from __future__ import annotations

import dataclasses
from pathlib import PurePosixPath
from typing import Any, Iterator, Sequence

from ..._record.dashboards.hparams import RECORDED
from .summary import RunSummary
from .tag_summary import TagSummary

#: In the order in which they stand in for a tag that is given without its folder.
_PARTS = ("validation", "val", "valid", "eval", "test", "train")


@dataclasses.dataclass
class Row:
    """Each column is an attribute. None is an empty cell.

    `rows_of` makes it, `health.judge` fills in how it is doing, and `Sweep.table` ranks a copy.
    """

    run: str
    path: str
    #: Its folders, by the prefix of their tags. Keras has two, and any other run has one.
    parts: dict[str, RunSummary]
    #: One of the words in docs/reference/watching.md.
    status: str = "unknown"
    cause: str = ""
    is_live: bool = False
    best: float | None = None
    best_step: int | None = None
    last: float | None = None
    snapshot: str = ""
    snapshot_step: int | None = None

    @property
    def main(self) -> RunSummary:
        """The part whose status is the row's."""
        return self.parts.get("train/") or self.parts[""]

    @property
    def tags(self) -> dict[str, TagSummary]:
        if len(self.parts) == 1:
            return self.main.tags
        return {pre + k: v for pre, part in self.parts.items() for k, v in part.tags.items()}

    @property
    def hparams(self) -> dict[str, Any]:
        return {name: value for part in self.parts.values() for name, value in part.hparams.items()}

    @property
    def last_step(self) -> int | None:
        return max((each.last_step for each in self.tags.values()), default=None)

    @property
    def detail(self) -> str:
        if self.snapshot_step in (None, self.best_step):
            return self.cause
        note = f"the snapshot is of step {self.snapshot_step}, not the best"
        return f"{self.cause}; {note}" if self.cause else note

    @property
    def condition(self) -> str:
        """The status and its cause, as one phrase."""
        status = "" if self.cause.startswith(self.status) else self.status
        return ": ".join(filter(None, (status, self.cause)))

    @property
    def is_in_trouble(self) -> bool:
        return self.status in ("failed", "diverged", "stalled", "killed", "silent")

    def find(self, tag: str) -> TagSummary | None:
        tags = self.tags
        return next(filter(None, (tags.get(prefix + tag) for prefix in ("", *self.parts))), None)


def rows_of(runs: Sequence[RunSummary]) -> Iterator[Row]:
    """Keras writes one training as the runs `train` and `validation`, which share a row."""
    left = {each.run.folder: each for each in runs if each.points is not None}
    for folder in [folder for folder in left if folder.name == "train"]:
        names = [name for name in _PARTS if folder.with_name(name) in left]
        if len(names) > 1 and folder in left:
            above = PurePosixPath(left[folder].run.name).parent
            parts = {f"{name}/": left.pop(folder.with_name(name)) for name in names}
            if folder.parent in left and not left[folder.parent].tags:
                parts[""] = left.pop(folder.parent)  # It holds only hyperparameters.
            yield Row(str(above) if above.name else folder.parent.name, str(folder.parent), parts)
    for each in left.values():
        yield Row(each.run.name, str(each.run.home), {"": each})


def hparam_columns(runs: list[dict[str, Any]]) -> list[str]:
    """The user's hyperparameters that differ, then the recorded ones that do not repeat those."""
    names = sorted({name for each in runs for name in each})
    recorded = [name for name in names if name.startswith(f"{RECORDED}.")]
    given = _differing(sorted({*names} - {*recorded}), runs)
    with_recorded = [each for each in runs if not each.keys().isdisjoint(recorded)]

    def cells(name: str) -> tuple[object, ...]:
        return tuple(_meaning(each.get(name)) for each in with_recorded)

    shown = set(map(cells, given))
    return given + [name for name in _differing(recorded, runs) if cells(name) not in shown]


def _differing(names: list[str], runs: list[dict[str, Any]]) -> list[str]:
    """A run that has none of the names says nothing about them."""
    known = set(names)
    runs = [each for each in runs if not known.isdisjoint(each)]
    return [name for name in names if len({each.get(name) for each in runs}) > 1]


def _meaning(value: object) -> object:
    """The arguments "adam" and "1e-3" agree with the class Adam and the number 0.001."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return value.casefold()
