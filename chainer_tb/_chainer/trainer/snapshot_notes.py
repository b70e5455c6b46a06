"""Notes the file and the step of each snapshot that a trainer takes, for `compare`."""

from __future__ import annotations

import contextlib
import functools
import math
from pathlib import Path
from typing import Any, Callable, NamedTuple

import chainer
from chainer.training import Trainer

from ..._base.files import Stamp, stamp_of
from ..._record import snapshot_list
from ..._record.recorder import Recorder
from ..._record.state import RunState
from ..compat import internals
from .loop import Listener, Loop


class _Expected(NamedTuple):
    path: Path
    #: The file before the extension ran.
    stamp: Stamp | None
    iteration: int
    epoch: int | None
    is_of_trainer: bool


class SnapshotNotes(Listener):
    """Follows Chainer's `snapshot`, and `snapshot_object` of a link or the trainer."""

    priority = -math.inf

    def __init__(self, trainer: Trainer, get_recorder: Callable[[], Recorder]) -> None:
        self._get_recorder = get_recorder
        self._due: list[_Expected] = []
        #: New files that were not yet there at the end of their iteration, as by a ThreadWriter.
        self._late: list[tuple[_Expected, RunState]] = []
        self.loop = Loop.join(trainer, self)
        for name, pattern, target in internals.snapshot_extensions(trainer):
            if target is trainer or isinstance(target, chainer.Link):
                around = functools.partial(self._expect, pattern, target is trainer)
                internals.watch_trigger(trainer, name, self, around)

    def end(self) -> None:
        if self._due:
            state = self._get_recorder().state() or RunState()
            # Of one step's files, `compare` shows the last: the trainer's, or the first model's.
            due, self._due = sorted(self._due, key=lambda each: not each.is_of_trainer)[::-1], []
            self._note([*self._late, *((each, state) for each in due)])
            del self._late[: -len(due) - 8]  # A snapshot's `condition` may never come true.

    def stop(self, error: BaseException | None) -> None:
        internals.restore_triggers(self.loop.trainer, self)
        self.end()
        self._note(self._late)

    def _expect(self, pattern: str, is_of_trainer: bool, trigger: Any, trainer: Trainer) -> bool:
        if not trigger(trainer):
            return False
        updater = trainer.updater
        with contextlib.suppress(Exception):  # The extension itself reports a wrong pattern.
            path = Path(trainer.out, pattern.format(trainer)).absolute()
            epoch = int(updater.epoch) if getattr(updater, "is_new_epoch", False) else None
            self._late = [each for each in self._late if each[0].path != path]
            steps = int(updater.iteration), epoch
            self._due.append(_Expected(path, stamp_of(path), *steps, is_of_trainer))
        return True

    def _note(self, expected: list[tuple[_Expected, RunState]]) -> None:
        folder, self._late = self._get_recorder().folder, []
        for each, state in expected:
            if stamp_of(each.path) == each.stamp:
                if each.stamp is None:
                    self._late.append((each, state))
                continue
            with contextlib.suppress(OSError, LookupError, ValueError):
                steps = each.iteration, each.epoch
                snapshot = snapshot_list.Snapshot.of(each.path, folder, *steps, state)
                snapshot_list.append(folder, snapshot)
