"""The folders of a search: which is the latest, what is noted of each, and moving points."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import shutil
from pathlib import Path
from typing import NamedTuple, Sequence

from ..._base.files import names_in, new_folder, replacing
from ..._base.script_end import FINISHED
from ..open_run import Run
from ..replay import writes_since
from ..state import RunState
from .sharing import Share

_NOTES = "add_hparams.chainer_tb.json"


class TrialNotes(NamedTuple):
    """What a later writer needs to know of a trial, and cannot tell from its events."""

    #: `add_hparams` was called after the curves.
    has_result: bool = False
    #: The metrics that `add_hparams` gave before there was any curve.
    placeholders: Sequence[str] = ()

    @classmethod
    def read(cls, folder: Path) -> TrialNotes | None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads((folder / _NOTES).read_bytes())
            return cls(bool(saved["has_result"]), list(map(str, saved["placeholders"])))
        return None

    def write(self, folder: Path) -> None:
        with contextlib.suppress(OSError), replacing(folder / _NOTES, durable=False) as file:
            file.write(json.dumps(self._asdict()).encode())


def latest_trial(home: Path) -> Path:
    """The folder in which a new writer on `home` goes on."""
    for number in sorted(_numbers(home), reverse=True):
        if (home / f"trial-{number}" / _NOTES).exists():
            return home / f"trial-{number}"
    return home


def new_trial(home: Path) -> Path:
    numbers = itertools.count(max(_numbers(home), default=1) + 1)
    folder = new_folder(home / f"trial-{number}" for number in numbers)
    TrialNotes().write(folder)
    return folder


def named_trial(home: Path, name: str) -> Path:
    return home / re.sub(r"[/\\]|^\.+$", "_", name)


def move_since(state: RunState, source: Share, target: Share) -> None:
    """Gives `target` what `source` has got since `state`, and takes `source` back to that."""
    if source.recorder is not target.recorder and _copy(state, source, target):
        source.recorder.restore(state)
        source.recorder.update()


def move_all(source: Share, target: Share) -> None:
    """Closes `source`. Its folder, which this process has made, goes once the copy is on disk."""
    folder, is_copied = source.recorder.folder, _copy(RunState(), source, target)
    source.close(FINISHED)
    has_runs_of_children = any(name.startswith("process-") for name in names_in(folder))
    if is_copied and not has_runs_of_children:
        shutil.rmtree(folder, ignore_errors=True)


def _copy(since: RunState, source: Share, target: Share) -> bool:
    """Returns False if the disk failed."""
    done = []

    def copy(run: Run) -> None:
        for step, when, values in writes_since(run, since.history):
            target.write(values, step, when)
        done.append(True)

    source.recorder.update(copy, force=True)
    return bool(done) and not target.is_waiting()


def _numbers(home: Path) -> list[int]:
    found = (re.fullmatch("trial-([1-9][0-9]{0,8})", name) for name in names_in(home))
    return [int(each[1]) for each in found if each]
