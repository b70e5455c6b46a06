"""Resumes a loop by step: decides when the removals of a `StepRule` are made in the files."""

from __future__ import annotations

import hashlib
import math
import time
from typing import Callable, Iterable

from .._base.names import CRASH_PAGE
from .._base.script_end import Ending
from .._base.warnings import WarnOnce
from . import restarts, status
from .crash_page import add_crash_page
from .dashboards.configuration import Configuration
from .open_run import Run
from .policy import Policy, Write
from .removed_tail import RemovedTail
from .state import RunState
from .step_edit import StepEdit
from .step_rule import Boundary, StepRule
from .store.history import History
from .tfevents.contents import GRAPH_KEY
from .values.base import Rendered, Values, kind_of

#: This many writes at step 0 end their file. A later start can then cut them off without moving
#: all that follows.
_MAX_STEP_0_FILES = 8
#: A start may read this much of the history for edits that it makes at once,
_EDIT_BUDGET_BYTES = 256 << 10
#: where each edit counts as at least this much.
_MIN_EDIT_BYTES = 32 << 10
#: After that, edits are put off and joined, until this many times the last read has passed.
_EDIT_SPACING = 10


class StepPolicy(Policy):
    """Edits the files. An edit reads the whole history, so one may serve several writes.

    If the edit for a write is put off, the write's event is marked. So after a kill, the next
    start finds the mark and makes the edit.

    Args:
        get_open_keys: Gives the keys that were written before this start by writers still open.
    """

    def __init__(self, warn: WarnOnce, get_open_keys: Callable[[], frozenset[str]]) -> None:
        self._warn = warn
        self._get_open_keys = get_open_keys
        self._edit_due_at = 0.0
        #: While an edit is made: the history before it, and the boundary after it.
        self._editing: tuple[History, Boundary] | None = None
        #: The keys of the last write, if it was at step 0.
        self._step_0_keys: set[str] = set()
        #: The keys whose steps have turned out to be a batch index.
        self._batch_keys: set[str] = set()
        #: What the third rule has removed in this start.
        self._tail: RemovedTail | None = None
        #: The wall time of this start's first write.
        self._began_at = math.inf
        self.restart()

    def restart(self) -> None:
        self._has_begun = self._has_status = self._is_training = False

    def open(self, run: Run, state: RunState | None, configuration: Configuration) -> None:
        began, waiting = time.monotonic(), {}
        if state is not None and state.waiting and (state.by_step or not run.continues(state)):
            waiting, state = state.waiting, None
        # A loop without hyperparameters keeps those that the run has.
        if not run.restore(state, configuration or None) or state is not None:
            run.recount(for_loop=True)
            run.warn_of_missing(state or RunState())
        self._space_edits(began)
        if not self._has_begun:
            self._begin_first(run, state, waiting)
            return
        if self._editing is not None and self._editing[0] != run.appender.history:
            self._rule.boundary = self._editing[1]
        self._editing = None
        self._rule.has_removals |= run.has_replaced_points
        if self._has_status:
            run.begin_status()

    def forget_history(self, state: RunState) -> None:
        self._rule.boundary, self._rule.earlier, self._editing = Boundary(), {}, None
        self._tail = None

    def begin(self, run: Run, by_step: bool = True) -> None:
        """Begins a new start in a run that is open. All that it holds is now an earlier start's."""
        self.flush(run)
        self._reset(run, by_step)

    def write(self, run: Run, write: Write) -> None:
        step, when, values = write
        rule, written = self._rule, self._rule.written
        if step is None:
            step = max((self._next_step(run, key) for key in values), default=0)
        for key in values:
            if not 0 < written.get(key, 0) < step:
                break
        else:  # The usual write: every key goes on rising, so no rule has anything to do.
            if self._is_training and not (rule.has_removals or self._step_0_keys):
                for key in run.add(step, when, values):
                    written[key] = step
                return
        self._write_with_edits(run, step, when, values)

    def purge(self, run: Run, step: int, keys: Iterable[str] | None = None) -> None:
        """Removes the points of earlier starts from `step` on, by default under every key."""
        for key in self._rule.earlier if keys is None else keys:
            self._rule.cut(key, step)
        self.flush(run)

    def flush(self, run: Run) -> None:
        rule, began, self.is_flush_due = self._rule, time.monotonic(), False
        if not rule.has_removals:
            return
        if run.is_deleted():
            raise FileNotFoundError("some of its files were deleted")
        edit = StepEdit(run.events(), rule, self._get_open_keys())
        if edit:
            if rule.cuts_tail:
                self._tail = RemovedTail(run, rule)
            restarts.append(run.folder.path, edit.restarts)
            self._editing = run.appender.history, edit.boundary
            run.revise(edit)
        rule.boundary, self._editing = edit.boundary, None
        run.at_step_0 = {key: run.at_step_0[key] for key in run.at_step_0.keys() & rule.at_step_0}
        run.recount(for_loop=True)
        rule.note_removed(run.tags.reported)
        self._budget -= _cost_of_edit(run)
        self._space_edits(began)

    def end_training(self, run: Run, ending: Ending) -> None:
        """Writes the status if this start has trained. The run stays open for other writers."""
        if self._is_training:
            self.note_crash(run, ending.error)
            self._is_training = self._has_status = False
            run.end_status(ending)

    def note_crash(self, run: Run, error: BaseException | None) -> None:
        """Writes the crash page, if the run's status is this start's to write."""
        if self._has_status:
            add_crash_page(run, error)

    def has_continued(self) -> bool:
        """Whether this start has trained, and went on from the last step of an earlier one."""
        return self._has_status and self._rule.has_continued

    def describe(self, state: RunState) -> None:
        state.by_step = bool(self._rule.awaited) or self._rule.cuts_tail

    def _reset(self, run: Run, by_step: bool) -> None:
        self._rule: StepRule = StepRule(run.tags.reported, run.count, by_step)
        self._rule.marking -= self._batch_keys
        self._tail, self._began_at = None, math.inf
        self._is_training = False
        self._budget, self._step_0_files, self._has_marks = _EDIT_BUDGET_BYTES, 0, False

    def _begin_first(self, run: Run, state: RunState | None, waiting: dict[str, int]) -> None:
        self._reset(run, by_step=False)
        # The last start may have been killed before an edit.
        self._rule.has_removals, self._editing = run.has_replaced_points, None
        self.begin(run, by_step=state is None or state.by_step)
        # A snapshot tells how far each waiting key had got, just as its next write would.
        further = {key: step + 1 for key, step in waiting.items() if step}
        for key, step in further.items():
            self._rule.cut(key, step)
        self._rule.note_arrival(set(further))
        self.flush(run)
        is_new = not run.tags.reported and status.read(run.folder.path) is None
        if is_new or waiting or state is not None:
            self._begin_training(run)
        self._has_begun = True

    def _begin_training(self, run: Run) -> None:
        """A start that only adds a score leaves the run's status as it is."""
        run.begin_status()
        self._is_training = self._has_status = True
        if self._rule.cut(CRASH_PAGE, 0):
            self.flush(run)

    def _next_step(self, run: Run, key: str) -> int:
        """An automatic step does not tell where the loop went back to, so it is not waited for."""
        rule = self._rule
        if key in rule.written:
            return rule.written[key] + 1
        rule.frequent.discard(key)
        rule.marking.discard(key)
        rule.note_arrival({key})
        if rule.cuts_tail:
            self.flush(run)
        tag = run.tags.reported.get(key)
        return 0 if tag is None else tag.highest + 1

    def _write_with_edits(self, run: Run, step: int, when: float, values: Values) -> None:
        rule, self._began_at = self._rule, min(self._began_at, when)
        if self._tail is not None and self._tail.is_disproved_by(values, step):
            self._tail.bring_back(run)
            self._batch_keys |= self._tail.marking
            self._tail, rule.has_continued = None, True
        if step == 0:
            values = self._without_unchanged(run, values)
            if not values:
                return
        if not values.keys() >= self._step_0_keys and self._step_0_files < _MAX_STEP_0_FILES:
            self._step_0_files += 1
            run.appender.end_file()
        self._step_0_keys = set()
        if step and rule.earlier:
            self._note_new_losses(run, values)
        keys = {key for key in values if self._make_room_for_kind(run, key, values, step)}
        if not self._is_training and rule.is_training(keys, run.tags.reported):
            self._begin_training(run)
        repeated = {key for key in keys if step <= rule.written.get(key, -1)}
        marked = rule.before_write(keys, step)
        if step == 0:
            marked |= keys & {GRAPH_KEY} & run.tags.reported.keys()  # A run has only one graph.
            repeated -= marked
        # A mark would also remove this start's own points of a key whose step went back.
        elif rule.has_removals and (rule.cuts_tail or marked & repeated or self._is_due(run)):
            self.flush(run)
            marked = set()
        if marked and not self._has_marks:
            self._has_marks = True
            run.appender.end_file()  # So the edit can cut the earlier file without moving this.
        for key in run.add(step, when, values, marked):
            last, rule.written[key] = rule.written.get(key), max(step, rule.written.get(key, 0))
            if key in repeated:
                self._warn(
                    ("repeated step", key),
                    f"{key!r} is written at step {step} after step {last}. It is kept, but "
                    "TensorBoard may hide its earlier points from there on. Let its steps rise.",
                )
        if step == 0:
            rule.after_step_0(keys, marked)
            self._step_0_keys = keys
            run.at_step_0.update((key, _digest(values[key])) for key in keys)
            # A key with later steps waits for the next step, whose edit often removes them anyway.
            has_no_later_steps = rule.earlier.keys().isdisjoint(rule.at_step_0)
            self.is_flush_due = bool(marked) and has_no_later_steps and self._is_due(run)

    def _note_new_losses(self, run: Run, values: Values) -> None:
        """If a start's first loss has a new name, it may take the place of the earlier one."""
        new = [key for key in values if "loss" in key.lower() and key not in run.tags.reported]
        if new and not any(
            step and "loss" in key.lower() for key, step in self._rule.written.items()
        ):
            before = self._began_at - 1e-6
            restart = restarts.Restart(before, before, highest=-1)
            restarts.append(run.folder.path, dict.fromkeys(new, restart))

    def _without_unchanged(self, run: Run, values: Values) -> Values:
        """A writer for each epoch may repeat a value at step 0. Replacing it would read the run."""
        rule = self._rule
        earlier = (key for key in values if key in rule.earlier and key not in rule.written)
        same = {key for key in earlier if run.at_step_0.get(key) == _digest(values[key])}
        rule.after_step_0(same, set())
        rule.written.update(dict.fromkeys(same, 0))
        return {key: value for key, value in values.items() if key not in same}

    def _make_room_for_kind(self, run: Run, key: str, values: Values, step: int) -> bool:
        """Whether the value will be written. A key changes its kind only if all its points go."""
        tag = run.tags.reported.get(key)
        if tag is None or tag.kind is kind_of(values[key]):
            return True
        replaces_all = 0 < step <= tag.lowest or tag.highest == step == 0
        if replaces_all and key not in self._rule.written and self._rule.cut(key, step):
            self.flush(run)
        return key not in run.tags.reported

    def _is_due(self, run: Run) -> bool:
        return self._budget >= _cost_of_edit(run) or time.monotonic() >= self._edit_due_at

    def _space_edits(self, began: float) -> None:
        now = time.monotonic()
        self._edit_due_at = now + _EDIT_SPACING * (now - began)


def _digest(value: float | Rendered) -> object:
    if not isinstance(value, Rendered):
        return value
    return object() if value.embedding else hashlib.sha256(value.body).digest()


def _cost_of_edit(run: Run) -> int:
    return max(_MIN_EDIT_BYTES, sum(length for _, length in run.appender.history))
