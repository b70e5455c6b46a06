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
from ..._record.snapshot_list import Snapshot
from ..._record.state import RunState
from ..compat import internals, snapshotting
from .loop import Listener, Loop


class _Expected(NamedTuple):
    path: Path
    #: The file before the extension ran.
    stamp: Stamp | None
    iteration: int
    epoch: int | None
    is_of_trainer: bool

    def note(self, folder: Path, state: RunState) -> None:
        with contextlib.suppress(OSError, LookupError, ValueError):
            snapshot = Snapshot.of(self.path, folder, self.iteration, self.epoch, state)
            snapshot_list.append(folder, snapshot._replace(is_of_trainer=self.is_of_trainer))


class SnapshotNotes(Listener):
    """Follows Chainer's `snapshot`, and `snapshot_object` of a link or the trainer."""

    priority = -math.inf

    def __init__(self, trainer: Trainer, get_recorder: Callable[[], Recorder]) -> None:
        self._get_recorder = get_recorder
        self._due: list[_Expected] = []
        self._restoring = contextlib.ExitStack()
        self.loop = Loop.join(trainer, self)
        for name, extension, target in snapshotting.snapshot_extensions(trainer):
            if target is trainer or isinstance(target, chainer.Link):
                around = functools.partial(self._follow, extension, target is trainer)
                internals.watch_trigger(trainer, name, self, around)
        self._is_due = False

    def end(self) -> None:
        if self._is_due:
            self._restoring.close()
            recorder, due, self._due, self._is_due = self._get_recorder(), self._due, [], False
            for each in reversed(
                due
            ):  # Of one step's models, `compare` shows the last in the list.
                if stamp_of(each.path) != each.stamp:
                    each.note(recorder.folder, recorder.state() or RunState())

    def stop(self, error: BaseException | None) -> None:
        internals.restore_triggers(self.loop.trainer, self)
        self.end()

    def _follow(self, extension: Any, is_of_trainer: bool, trigger: Any, trainer: Trainer) -> bool:
        if not trigger(trainer):
            return False
        self._is_due = True
        if hasattr(extension, "writer"):
            write = functools.partial(self._write, is_of_trainer)
            self._restoring.callback(snapshotting.intercept_writer(extension, write))
            return True
        with contextlib.suppress(Exception):  # The extension itself reports a wrong pattern.
            name = snapshotting.pattern_of(extension).format(trainer)
            self._due.append(self._expect(Path(trainer.out, name), is_of_trainer))
        return True

    def _write(self, is_of_trainer: bool, writer: Any, name: str, out: str, target: Any) -> None:
        """A thread or a process of the writer's notes its file itself, once that is whole."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(TypeError):  # A writer of the user's may take any name.
                expected = self._expect(Path(out, name), is_of_trainer)
                if snapshotting.is_in_background(writer):
                    recorder = self._get_recorder()
                    state = recorder.state() or RunState()
                    note = functools.partial(expected.note, recorder.folder, state)
                    stack.enter_context(snapshotting.after_saving(writer, note))
                else:
                    self._due.append(expected)
            writer(name, out, target)

    def _expect(self, path: Path, is_of_trainer: bool) -> _Expected:
        updater = self.loop.trainer.updater
        epoch = int(updater.epoch) if getattr(updater, "is_new_epoch", False) else None
        steps = int(updater.iteration), epoch
        return _Expected(path.absolute(), stamp_of(path), *steps, is_of_trainer)
