"""Follows a script's own loop, until the script turns out to write its curves in another way."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
import threading
import time
from typing import Any, Callable, Sequence, TypeVar, cast

from ..._base import arrays, script_end
from ..._base.process_hooks import after_fork
from ..._base.script_end import FINISHED, UNSEEN, Ending
from ..._base.warnings import ChainerTBWarning, WarnOnce, say
from ..._record import status
from ..compat.script_hooks import ScriptHooks, ScriptListener, ThreadState
from .call_sites import script_frames
from .loop_runs import LoopRuns

_Method = TypeVar("_Method", bound=Callable[..., None])

#: A loop's run is removed if the script makes a Trainer or a writer within this many seconds.
_WARM_UP_SECONDS = 60


def _harmless(method: _Method) -> _Method:
    """Keeps our errors from the script. It runs one call at a time, and ignores nested ones."""

    @functools.wraps(method)
    def guarded(watch: LoopWatch, *args: Any, **kwargs: Any) -> None:
        with watch.lock:
            if watch.is_busy or watch.is_over:
                return
            watch.is_busy = True
            try:
                method(watch, *args, **kwargs)
            except ChainerTBWarning:  # The user has made an error of it.
                raise
            except Exception as error:
                watch.stop()
                WarnOnce()("loop", f"Training goes on, but is no longer recorded: {error!r}.")
            finally:
                watch.is_busy = False

    return cast(_Method, guarded)


class LoopWatch(ScriptListener):
    """`script` is the start-up hook's `Script`, and `get_hparams` gives its arguments."""

    def __init__(self, script: Any, get_hparams: Callable[[], dict[str, Any]]) -> None:
        self._script, self._get_hparams = script, get_hparams
        self.is_over = self.has_optimizer = False
        self.hears_starts = bool(script.settings["images"] or script.settings["learning"])
        self._hooks = ScriptHooks(self)
        self._begin_process()
        after_fork(self, LoopWatch._begin_process)
        script_end.before_exit.append(self._end)

    def _begin_process(self) -> None:
        """A forked child that trains has runs of its own."""
        self.lock, self.is_busy = threading.RLock(), False
        self._runs = LoopRuns(self._script.settings, self._get_hparams)
        passes = self._runs.attribution.passes
        self.on_clear, self.on_add = passes.clear, passes.add_gradient
        #: No function on the stack had an `except` clause when the latest model first updated.
        self._is_unguarded = False

    def is_ours_now(self) -> bool:
        """Whether the caller is our own code, and not the script."""
        with self.lock:
            return self.is_busy

    def stop(self) -> None:
        self.is_over = True
        self._hooks.remove()
        if self._runs.learning is not None:
            self._runs.learning.stop()

    @_harmless
    def give_way(self, write: Callable[..., object] | None = None) -> None:
        """The script has a Trainer or a writer. `--learning` goes on if it can `write` there."""
        learning, self._runs.is_writing = self._runs.learning, False
        if learning is None or write is None:
            self.stop()
        else:
            learning.own_writer = write
        for run in (each for each in self._runs.all if each.is_enabled):
            if run.is_new and time.monotonic() < run.began_at + _WARM_UP_SECONDS:
                run.withdraw()
            else:
                self._runs.end(run, UNSEEN)
            run.disable()

    @_harmless
    def on_result(
        self, function: Any, inputs: Sequence[Any], output: Any, thread: ThreadState
    ) -> None:
        self._runs.attribution.note_result(function, inputs, output, thread)

    @_harmless
    def on_backward(self, roots: Sequence[Any], accumulates: bool) -> None:
        self._runs.note_pass(roots, accumulates)
        if accumulates and self._runs.learning and self._runs.learning.inspection:
            self._runs.learning.inspection.before_backward(roots)

    def after_backward(self) -> None:
        if self._runs.learning is not None:
            self._inspect_pass(self._runs.learning.inspection)

    @_harmless
    def _inspect_pass(self, inspection: Any) -> None:
        if inspection is not None:
            inspection.after_backward()

    @_harmless
    def on_setup(self, optimizer: Any) -> None:
        script_end.watch()
        self.has_optimizer = True
        model = self._runs.models.set_up(optimizer)
        if self._runs.learning is not None:
            self._runs.learning.note_setup(model)

    @_harmless
    def on_update(self, optimizer: Any, is_done: bool) -> None:
        if getattr(optimizer, "target", None) is None:
            return
        model = self._runs.models.of_optimizer(optimizer)
        learning = self._runs.learning
        if not is_done:
            self._runs.before_update(model)
            if learning is not None:
                learning.before_update(model, optimizer)
            return
        if model.run is None or not model.is_trained:
            self._script.note_training()
            if not self._can_record(optimizer):
                self.stop()
                return
            # A study may have caught an exception of the last trial's.
            self._runs.last_ending = FINISHED if self._is_unguarded else UNSEEN
            self._is_unguarded = not any(map(_catches, script_frames()))
        self._runs.after_update(model, optimizer)
        if learning is not None:
            learning.after_update(model, optimizer)

    @_harmless
    def on_file(self, file: Any, links: list[Any], is_saved: bool) -> None:
        (self._runs.note_saved if is_saved else self._runs.note_loaded)(file, links)

    def _can_record(self, optimizer: Any) -> bool:
        settings = self._script.settings
        frames = script_end.frames_from(inspect.currentframe())
        modules = [str(frame.f_globals.get("__name__")) for frame in frames]
        if any(name.partition(".")[0] == "chainerrl" for name in modules):
            return False  # Its `scores.txt` has the curves.
        if not settings["is_rank_zero"] and "chainermn" in sys.modules:
            return False
        if arrays.is_chainerx(optimizer.target):
            say("a loop on ChainerX needs a chainer_tb.Writer, since its graph cannot be seen.")
            return False
        for flag in "profile", "non_finite":
            if settings[flag] and not self._runs.all:
                say(f"--{flag.replace('_', '-')} needs a Trainer, and does nothing for this loop.")
        return True

    @_harmless
    def _end(self, ending: Ending) -> None:
        if not self._runs.all and status.is_failure(ending.error):
            self._runs.note_early_failure(ending)
        for run in self._runs.all:
            self._runs.end(run, ending, is_last=True)
        if self._runs.learning is not None:  # Without an update, there is no run.
            self._runs.learning.end(has_failed=ending.error is not None)
        self.stop()


def _catches(frame: Any) -> bool:
    """Whether its function has an ``except`` clause anywhere."""
    return dis.opmap["POP_EXCEPT"] in frame.f_code.co_code[::2]
