"""Resumes a loop by step. docs/own-loop.md has the three rules."""

from __future__ import annotations

import time

from .._base.numbers import MAX_STEP
from .._base.warnings import WarnOnce
from . import status
from .dashboards.configuration import Configuration
from .open_run import Run
from .policy import Policy, Write
from .state import RunState
from .step_edit import Boundary, Evidence, StepEdit
from .store.history import History
from .tfevents.contents import GRAPH_KEY
from .values.base import Values
from .values.render import kind_of

#: This many writes at step 0 end their file. A later start can then cut them off without moving
#: all that follows.
_MAX_STEP_0_FILES = 8
#: An edit reads the whole history. A start may read this much for edits that it makes at once,
_EDIT_BUDGET_BYTES = 256 << 10
#: where each edit counts as at least this much.
_MIN_EDIT_BYTES = 32 << 10
#: After that, edits are put off and joined, until this many times the last read has passed.
_EDIT_SPACING = 10


class _Start(Evidence):
    """One start of a loop, from its first write until the next start."""

    def __init__(self, run: Run, by_step: bool) -> None:
        tags = run.tags.reported
        #: A key is frequent if it has more points than this.
        self.threshold = max(1, max((tag.count for tag in tags.values()), default=0) / 2)
        frequent = {key for key, tag in tags.items() if tag.count > self.threshold}
        super().__init__(Boundary(run.count), frequent=set(frequent) if by_step else set())
        #: The frequent keys that this start has yet to write at a step above 0.
        self.awaited = set(self.frequent)
        #: For each key that has points of earlier starts, a step that none of them is above.
        self.earlier = {key: tag.highest for key, tag in tags.items()}
        #: The highest step of each key in this start.
        self.written: dict[str, int] = {}
        #: A start that writes one of these keys is training, and not only adding a score.
        self.training_keys = frequent or set(list(tags)[:1])
        self.is_training = self.has_marks = False
        self.budget = _EDIT_BUDGET_BYTES
        self.step_0_files = 0


class StepPolicy(Policy):
    """Removes the points of earlier starts that the writes of this start replace.

    If the edit for a write is put off, the write's event is marked. So after a kill, the next
    start finds the mark and makes the edit.
    """

    _start: _Start

    def __init__(self, warn: WarnOnce) -> None:
        self._warn = warn
        self._has_begun = self._has_status = False
        #: The history holds points that are replaced.
        self._needs_edit = False
        self._edit_due_at = 0.0
        #: While an edit is made: the history before it, and the boundary after it.
        self._editing: tuple[History, Boundary] | None = None
        #: The keys of the last write, if it was at step 0.
        self._step_0_keys: set[str] = set()

    def restart(self) -> None:
        self._has_begun = self._has_status = False

    def open(self, run: Run, state: RunState | None, configuration: Configuration) -> None:
        began, waiting = time.monotonic(), {}
        if state is not None and state.waiting and (state.by_step or not run.continues(state)):
            waiting, state = state.waiting, None
        # A loop without hyperparameters keeps those that the run has.
        if not run.restore(state, configuration or None) or state is not None:
            run.recount(for_loop=True)
        self._space_edits(began)
        if not self._has_begun:
            self._begin(run, state, waiting)
            return
        start = self._start
        if self._editing is not None and self._editing[0] != run.appender.history:
            start.boundary = self._editing[1]
        self._editing, self._needs_edit = None, self._needs_edit or run.has_replaced_points
        if self._has_status:
            run.begin_status()

    def forget_history(self, state: RunState) -> None:
        self._start.boundary, self._start.earlier, self._editing = Boundary(), {}, None

    def begin(self, run: Run, by_step: bool = True) -> None:
        """Begins a new start in a run that is open. All that it holds is now an earlier start's."""
        self.flush(run)
        self._start = _Start(run, by_step)

    def write(self, run: Run, write: Write) -> None:
        step, when, values = write
        start, written = self._start, self._start.written
        if step is None:
            step = max((self._next_step(run, key) for key in values), default=0)
        for key in values:
            if not 0 < written.get(key, 0) < step:
                break
        else:
            if start.is_training and not (self._needs_edit or self._step_0_keys):
                is_written = run.add_numbers(step, when, values)
                for key in values if is_written else run.add(step, when, values):
                    written[key] = step
                return
        self._write_with_edits(run, step, when, values)

    def purge(self, run: Run, step: int) -> None:
        """Removes the points of earlier starts from `step` on, whatever their key."""
        for key in self._start.earlier:
            self._cut(key, step)
        self.flush(run)

    def flush(self, run: Run) -> None:
        self.is_flush_due = False
        if not self._needs_edit:
            return
        if run.is_deleted():
            raise FileNotFoundError("some of its files were deleted")
        start, began = self._start, time.monotonic()
        edit = StepEdit(run.events(), start)
        if edit:
            self._editing = run.appender.history, edit.boundary
            run.revise(edit)
        start.boundary, self._editing = edit.boundary, None
        run.recount(for_loop=True)
        tags = run.tags.reported
        start.earlier = {
            key: min(step, tags[key].highest, start.cuts.get(key, MAX_STEP) - 1)
            for key, step in start.earlier.items()
            if key in tags and start.cuts.get(key) != 0
        }
        start.cuts, start.cuts_tail, self._needs_edit = {}, False, False
        start.budget -= _cost_of_edit(run)
        self._space_edits(began)

    def end_training(self, run: Run, error: BaseException | None) -> None:
        """Writes the status if this start has trained. The run stays open for other writers."""
        if self._start.is_training:
            self._start.is_training = self._has_status = False
            run.end_status(error)

    def describe(self, state: RunState) -> None:
        state.by_step = bool(self._start.awaited) or self._start.cuts_tail

    def _begin(self, run: Run, state: RunState | None, waiting: dict[str, int]) -> None:
        self._start, self._editing = _Start(run, by_step=False), None
        self._needs_edit = run.has_replaced_points  # The last start was killed before an edit.
        self.begin(run, by_step=state is None or state.by_step)
        # A snapshot tells how far each waiting key had got, just as its next write would.
        further = {key: step + 1 for key, step in waiting.items() if step}
        for key, step in further.items():
            self._cut(key, step)
        self._note_arrival(set(further))
        self.flush(run)
        is_new = not run.tags.reported and status.read(run.folder.path) is None
        if is_new or waiting or state is not None:
            self._start.is_training = self._has_status = True
            run.begin_status()
        self._has_begun = True

    def _next_step(self, run: Run, key: str) -> int:
        """An automatic step does not tell where the loop went back to, so it is not waited for."""
        start = self._start
        if key in start.written:
            return start.written[key] + 1
        start.frequent.discard(key)
        self._note_arrival({key})
        if start.cuts_tail:
            self.flush(run)
        tag = run.tags.reported.get(key)
        return 0 if tag is None else tag.highest + 1

    def _write_with_edits(self, run: Run, step: int, when: float, values: Values) -> None:
        start = self._start
        if not values.keys() >= self._step_0_keys and start.step_0_files < _MAX_STEP_0_FILES:
            start.step_0_files += 1
            run.appender.end_file()
        self._step_0_keys = set()
        keys = {key for key in values if self._make_room_for_kind(run, key, values, step)}
        self._note_training(run, keys)
        repeated = {key for key in keys if step <= start.written.get(key, -1)}
        if step == 0:
            marked = {key for key in keys if key in start.earlier}
            marked |= keys & {GRAPH_KEY} & run.tags.reported.keys()
            repeated -= marked
        else:
            unseen = (key for key in keys if key in repeated or not start.written.get(key))
            marked = {key for key in unseen if self._cut(key, step)}
            self._note_arrival(keys)
            # A mark would also remove this start's own points of a key whose step went back.
            if self._needs_edit and (start.cuts_tail or marked & repeated or self._is_due(run)):
                self.flush(run)
                marked = set()
        if marked and not start.has_marks:
            start.has_marks = True
            run.appender.end_file()  # So the edit can cut the earlier file without moving this.
        for key in run.add(step, when, values, marked):
            last, start.written[key] = start.written.get(key), max(step, start.written.get(key, 0))
            if key in repeated:
                self._warn(
                    ("repeated step", key),
                    f"{key!r} is written at step {step} after step {last}. It is kept, but "
                    "TensorBoard may hide its earlier points from there on. Let its steps rise.",
                )
        if step == 0:
            self._after_step_0(run, keys, marked)

    def _after_step_0(self, run: Run, keys: set[str], marked: set[str]) -> None:
        start = self._start
        start.at_step_0 |= keys
        self._step_0_keys, self._needs_edit = keys, self._needs_edit or bool(marked)
        for key in marked:
            if start.earlier.get(key) == 0:
                del start.earlier[key]
        # A key with later steps waits for the next step, whose edit often removes them anyway.
        has_no_later_steps = start.earlier.keys().isdisjoint(start.at_step_0)
        self.is_flush_due = bool(marked) and has_no_later_steps and self._is_due(run)

    def _make_room_for_kind(self, run: Run, key: str, values: Values, step: int) -> bool:
        """Whether the value will be written. A key changes its kind only if all its points go."""
        tag = run.tags.reported.get(key)
        if tag is None or tag.kind is kind_of(values[key]):
            return True
        replaces_all = 0 < step <= tag.lowest or tag.highest == step == 0
        if replaces_all and key not in self._start.written and self._cut(key, step):
            self.flush(run)
        return key not in run.tags.reported

    def _cut(self, key: str, step: int) -> bool:
        """Notes that the key's earlier points go from `step` on. Returns whether it has any."""
        start = self._start
        if start.earlier.get(key, -1) < step:
            return False
        start.cuts[key], self._needs_edit = min(step, start.cuts.get(key, step)), True
        return True

    def _note_arrival(self, keys: set[str]) -> None:
        """Once every frequent key has been written, we know where the loop went back to."""
        start = self._start
        if start.awaited and keys >= start.awaited:
            start.cuts_tail = self._needs_edit = self._needs_edit or bool(start.boundary.gaps)
        start.awaited -= keys

    def _note_training(self, run: Run, keys: set[str]) -> None:
        """A start that only adds a score leaves the run's status as it is."""
        start, tags = self._start, run.tags.reported
        if not start.is_training and (
            keys & start.training_keys
            or any(tags[key].count + 1 > start.threshold for key in keys & start.written.keys())
        ):
            run.begin_status()
            start.is_training = self._has_status = True

    def _is_due(self, run: Run) -> bool:
        return self._start.budget >= _cost_of_edit(run) or time.monotonic() >= self._edit_due_at

    def _space_edits(self, began: float) -> None:
        now = time.monotonic()
        self._edit_due_at = now + _EDIT_SPACING * (now - began)


def _cost_of_edit(run: Run) -> int:
    return max(_MIN_EDIT_BYTES, sum(length for _, length in run.appender.history))
