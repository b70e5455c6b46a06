"""Takes what was reported in each iteration through the throttle to a Recorder."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable

import chainer

from ..._base.files import token
from ..._base.warnings import WarnOnce
from ..._record.log_policy import LOG_WINS
from ..._record.recorder import Recorder
from ..._record.state import RunState
from ..._record.values.render import KINDS, skip
from . import reporting
from .loop import Loop
from .throttle import Throttle


class ReportedValues:
    """Writes the reported values at the end of each iteration.

    If that is after a snapshot, the new state goes in a file that the snapshot names: a postscript.

    Attributes:
        has_work: Is true while `end_iteration` has something to do.
    """

    def __init__(self, throttle: Throttle, warn: WarnOnce) -> None:
        self._throttle, self._warn = throttle, warn
        self.inbox = reporting.Inbox(self._lacks, self._may_write)
        self.has_work = bool(throttle) or self.inbox
        #: The snapshot was taken before the throttle had seen its iteration.
        self._is_behind = False
        self._polled_at: int | None = None
        #: The iteration of the last snapshot, and the name of the postscript that it looks for.
        self._postscript = (-1, "")

    def attach(self, loop: Loop, recorder: Recorder, is_logged: Callable[[str], bool]) -> None:
        """`is_logged` says whether the log will have a key. If so, a reported value is skipped."""
        self._loop, self._recorder, self._is_logged = loop, recorder, is_logged
        reporting.set_inbox(loop.trainer, self.inbox, is_open=True)

    def detach(self) -> None:
        self.inbox.clear()
        reporting.set_inbox(self._loop.trainer, self.inbox, is_open=False)
        del self._recorder, self._is_logged

    def catch_up(self, state: RunState) -> None:
        """After a resume, tells the throttle which keys the snapshot's iteration has written."""
        trainer = self._loop.trainer
        if self._is_behind:
            self._throttle.poll(trainer, self._warn)
            self._is_behind = False
        now = trainer.updater.iteration
        self._throttle.note_served([key for key, (_, at) in state.reported.items() if at == now])

    def notice_mistakes(self) -> None:
        for key, value in self._loop.trainer.observation.items():
            if isinstance(value, KINDS):  # A LogReport with `keys` has not looked at it.
                self.inbox.setdefault(key, reporting.WRONG_REPORT)

    def end_iteration(self) -> None:
        iteration = self._loop.trainer.updater.iteration
        if self._throttle and self._loop.has_updated and self._polled_at != iteration:
            self._throttle.poll(self._loop.trainer, self._warn)
            self._polled_at = iteration
        has_written = self.inbox and self._write(iteration, self._throttle.admit)
        if has_written and self._postscript[0] == iteration:
            state, name = self._recorder.checkpoint() or RunState(), self._postscript[1]
            self._recorder.update(lambda run: state.write_as_postscript(run.folder.path, name))

    def write_leftovers(self, ours: dict[str, object]) -> None:
        """Writes what an unfinished iteration had reported, and `ours`, which is not throttled."""
        self.inbox.update((key, reporting.Unthrottled(value)) for key, value in ours.items())
        self._write(self._loop.step, self._throttle.is_due)

    def say_unserved(self) -> None:
        self._throttle.say_unserved(self._lacks)

    def save(
        self, serializer: chainer.Serializer, state: RunState, is_running: bool
    ) -> dict[str, Any]:
        """Returns what a snapshot keeps of `state` and of the throttle."""
        is_behind = self._is_behind
        if is_running and self._loop.has_updated:
            iteration = self._loop.trainer.updater.iteration
            if self._postscript[0] != iteration:
                self._postscript = iteration, f"{iteration:08d}-{token()}{token()}.json"
            state = dataclasses.replace(state, postscript=self._postscript[1])
            is_behind = bool(self._throttle) and self._polled_at != iteration
        throttle = self._throttle.save(serializer)
        return {"place": state.to_json(), "throttle": throttle, "unpolled": is_behind}

    def load(self, deserializer: chainer.Deserializer | None, saved: dict[str, Any]) -> None:
        self._is_behind = saved.get("unpolled", False)
        self._polled_at, self._postscript = None, (-1, "")
        self.inbox.clear()
        if deserializer is not None:
            self._throttle.load(deserializer, saved.get("throttle", {}))

    def _write(self, step: int, admit: Callable[[str, object], bool]) -> bool:
        """Empties the inbox. Returns whether anything was due."""
        due = {
            key: value.value if isinstance(value, reporting.Unthrottled) else value
            for key, value in self.inbox.items()
            if admit(key, value)
        }
        self.inbox.clear()
        if due and self._recorder.is_enabled:
            now = {key: value for key, value in due.items() if self._is_sound(key, value)}
            for key in [key for key in now if isinstance(now[key], reporting.Backdated)]:
                for its_step, value in now.pop(key).values.items():
                    self._recorder.write({key: value}, its_step)
            self._recorder.write(now, step)
        return bool(due)

    def _is_sound(self, key: str, value: object) -> bool:
        if isinstance(value, reporting.Mistake):
            skip(key, value.problem, self._warn)
        elif self._is_logged(key):
            skip(key, LOG_WINS, self._warn)
        else:
            return True
        return False

    def _may_write(self, key: str, value: object) -> bool:
        return self._throttle.may_admit(key, value, self._loop) and self._recorder.is_enabled

    def _lacks(self, key: str) -> bool:
        return self._recorder.is_enabled and not self._recorder.has(key)
