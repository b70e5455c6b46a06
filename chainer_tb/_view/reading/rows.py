"""The rows of the table. Keras writes one trial as the two runs `train` and `validation`."""

from __future__ import annotations

from pathlib import Path, PurePosixPath
from typing import Iterator, Sequence

from .summary import RunSummary, TagSummary

#: In the order in which they stand in for a tag that is given without its folder.
_PARTS = ("validation", "val", "valid", "eval", "test", "train")


class Trial:
    """One run, or several whose tags are told apart by a prefix.

    Attributes:
        main: The run whose status is the trial's.
    """

    def __init__(self, name: str, path: Path, runs: dict[str, RunSummary]) -> None:
        self.name, self.path, self.runs = name, path, list(runs.values())
        self.main = runs["train/"] if len(runs) > 1 else self.runs[0]
        self._prefixes = list(runs)
        self.tags, self.hparams = self.main.tags, self.main.hparams
        if len(runs) > 1:
            self.tags = {pre + tag: each for pre in runs for tag, each in runs[pre].tags.items()}
            self.hparams = {key: value for run in self.runs for key, value in run.hparams.items()}

    @property
    def last_step(self) -> int | None:
        return max((each.last.step for each in self.tags.values()), default=None)

    def find(self, tag: str) -> TagSummary | None:
        candidates = (self.tags.get(prefix + tag) for prefix in ("", *self._prefixes))
        return next(filter(None, candidates), None)


def trials_of(runs: Sequence[RunSummary]) -> Iterator[Trial]:
    left = {each.run.folder: each for each in runs if each.points is not None}
    for folder in [folder for folder in left if folder.name == "train"]:
        parts = [part for part in _PARTS if folder.with_name(part) in left]
        if len(parts) > 1 and folder in left:
            above = PurePosixPath(left[folder].run.name).parent
            members = {f"{part}/": left.pop(folder.with_name(part)) for part in parts}
            if folder.parent in left and not left[folder.parent].tags:
                members[""] = left.pop(folder.parent)  # It holds only hyperparameters.
            yield Trial(str(above) if above.name else folder.parent.name, folder.parent, members)
    for each in left.values():
        yield Trial(each.run.name, each.run.home, {"": each})
