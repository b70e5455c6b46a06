"""A run's folder, open for writing. `Recorder` and `convert` both work through it."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import AbstractSet, Any, Callable, Iterable, Iterator

from .._base.files import check_writable, names_in
from .._base.script_end import Ending
from .._base.warnings import WarnOnce, listed, say
from . import status, wandb_sync
from .attempts import UnfinishedError
from .dashboards import projector
from .dashboards.charts import ChartLayout, Charts
from .dashboards.configuration import Configuration
from .state import RunState
from .store import rewinding
from .store.appender import Appender
from .store.folder import TRAINING, RunFolder
from .store.history import as_found, events_of, starts_with
from .store.lock import LOCK_NAME, Lock
from .store.set_aside import SetAside
from .tags import Tag, Tags
from .tfevents import contents, encoding, records
from .tfevents.contents import Kind
from .values.base import Rendered, Values, kind_of

_NUMBER = Kind.NUMBER  # Looking up a member of an enum is slow.


def check_folder(path: Path, argument: str) -> None:
    """Raises if no run could be written at `path`. Changes nothing."""
    Lock.check(path / LOCK_NAME, path)
    check_writable(path, argument)


def is_unused(path: Path) -> bool:
    """Whether no run has events at `path`."""
    return not any("tfevents" in name for name in names_in(path))


class Run:
    """Takes the folder's lock. Call `restore` next, and `close` last.

    A method that raises OSError has not changed the history, and can be called again.

    Attributes:
        count: The number of events in the history. It is right only after a recount.
        has_replaced_points: The last recount found points that a marked event replaces.
        at_step_0: For some keys, a digest of the value that they are known to have at step 0.
    """

    def __init__(self, path: Path, charts: Charts, warn: WarnOnce, author: str = TRAINING) -> None:
        self.folder = RunFolder(path)
        self.appender = Appender(self.folder, author)
        self.tags = Tags(ChartLayout(charts), {}, {})
        self.count, self.has_replaced_points = 0, False
        self.at_step_0: dict[str, object] = {}
        self._status: status.Unfinished | None = None
        self._is_unchanged = self._was_appending = False
        self._is_partial = self._has_later_files = False
        self._files_at_close: object = None
        self._charts = charts
        self._configuration: Configuration | None = None
        self._warn = warn
        self._author = author
        self._aside = SetAside(self.folder)
        self.projector = projector.Projector(path, [], warn)
        self._lock = Lock.take(path / LOCK_NAME, path)

    def announce(self) -> None:
        """Warns of other writers' files in the folder, and tells W&B of ours."""
        for name in self.folder.foreign_names()[:1]:
            self._warn(
                "foreign",
                f"{self.folder.path} holds event files from another writer, such as {name}. They "
                "are left as they are, and TensorBoard mixes them into this run. Move them away.",
            )
        wandb_sync.announce(self.folder.path, self._warn)

    def restore(self, state: RunState | None, configuration: Configuration | None) -> bool:
        """Makes the folder hold what it held at `state`. For either argument, None keeps the old.

        Returns False if `tags` may not match the events. Then call `recount`.
        """
        if state is None and self._is_unchanged:
            return True
        folder, aside, saved = self.folder, self._aside, None
        try:
            self.finish_revision()
            if state is None or (state.waiting and self.continues(state)):
                saved, embeddings = state, projector.listed_in(folder.path)
                history = as_found(folder)
                is_empty = saved is None and not (history or embeddings)  # Nothing to count.
                state = dataclasses.replace(
                    state or RunState(), history=history, complete=is_empty, embeddings=embeddings
                )
            self._has_later_files = not set(folder.history_ids()) <= dict(state.history).keys()
            position, found = rewinding.rewind(folder, self._author, state.history, aside)
            self._is_partial = not found and self._is_copy_of(state)
            self.appender.go_to(position)
            if saved is not None:
                self._keep_what_waited(saved)
            layout = ChartLayout(self._charts, state.layouts, state.layout_digest)
            reported = {key: Tag(*kind_and_step) for key, kind_and_step in state.reported.items()}
            self.tags = Tags(layout, state.steps, reported)
            self.projector = projector.Projector(folder.path, state.embeddings, self._warn)
            self.projector.write_config(aside)
            if configuration is not None:
                self._write_configuration(configuration)
        finally:
            aside.announce()
        return found and state.complete

    def warn_of_missing(self, state: RunState) -> None:
        """After a recount, says what the snapshot had written and its own folder lacks."""
        now = {key: tag.highest for key, tag in self.tags.reported.items()}
        gaps = {key: last for key, (_, last) in state.reported.items() if now.get(key, -1) < last}
        if gaps and self._is_partial:
            first = min(now.get(key, -1) + 1 for key in gaps)
            message = (
                f"{self.folder.path} lacks events that the snapshot had: steps {first} to "
                f"{max(gaps.values())} of {listed(sorted(gaps))} are missing. If the folder is a "
                "copy, finish copying it and resume again."
            )
            # After an earlier resume, the user may have deleted what was set aside.
            say(message) if self._has_later_files else self._warn("missing", message)

    def continues(self, state: RunState) -> bool:
        """Whether the folder has only been appended to since `state`."""
        self.finish_revision()
        return starts_with(as_found(self.folder), state.history)

    def configure(self, configuration: Configuration, charts: Charts) -> None:
        """Applies hyperparameters and charts that were given after the run opened."""
        if configuration and configuration is not self._configuration:
            self._write_configuration(configuration)
        if charts is not self._charts:
            self.tags.set_layout(self.tags.layout.with_charts(charts))
            self._charts = charts

    def events(self) -> Iterator[bytes]:
        return events_of(self.folder, self.appender.history)

    def recount(self, for_loop: bool = False) -> None:
        """Rebuilds `tags` from the events. A loop has no log, and keeps the user's old charts."""
        of_log = set() if for_loop else set(self.tags.logged)
        logged: dict[str, int] = {}
        reported: dict[str, Tag] = {}
        layout, embeddings = ChartLayout(self._charts), set()
        self.count, self.has_replaced_points = 0, False
        for event, step, kinds, is_marked in contents.scan(self.events()):
            self.count += 1
            if not kinds and contents.is_layout(event):
                layout.follow(event, keep_own=for_loop)
            for key, kind in kinds.items():
                if key in of_log:
                    logged[key] = step
                elif key in reported:
                    self.has_replaced_points |= is_marked and reported[key].highest >= step
                    reported[key].add(step)
                else:
                    reported[key] = Tag(kind, step)
                if kind is Kind.EMBEDDING:
                    embeddings.add(projector.name_of(key, step))
        self.tags = Tags(layout, logged, reported)
        self.projector.keep(embeddings)
        try:
            self.projector.write_config(self._aside)
        except OSError as error:
            raise UnfinishedError(error) from error
        self._aside.announce()

    def revise(self, edit: rewinding.Edit) -> None:
        """Edits the history, and sets aside what leaves the charts. Call `recount` next."""
        history, position = self.appender.history, None
        try:
            position = rewinding.plan_revision(
                self.folder, self._author, history, edit, self._aside
            )
            self.appender.go_to(position)
        except BaseException:
            if position is None or self.appender.history != position.history:
                rewinding.cancel_revision(self.folder)
            raise
        try:
            self.finish_revision()
        except OSError as error:
            raise UnfinishedError(error) from error

    def finish_revision(self) -> None:
        """Completes an edit that a crash or an exception cut short, if there is one."""
        rewinding.finish_revision(self.folder)

    def drop(self, is_dropped: Callable[[str, int], bool]) -> None:
        """Sets aside the points that `is_dropped(key, step)` picks. Call `recount` next."""

        def edit(number: int, event: bytes) -> list[bytes]:
            return contents.without(event, lambda key: is_dropped(key, encoding.step_of(event)))

        self.revise(edit)

    def add(
        self, step: int, when: float, values: Values, marked: AbstractSet[str] = frozenset()
    ) -> Iterable[str]:
        """Writes values, and returns their keys. One whose key has another kind is skipped.

        Numbers share one event. The keys in `marked` each get their own, with `contents.MARK`.
        """
        numbers: dict[str, Any] = {}
        events, reported = [], self.tags.reported
        for key in values:
            value = values[key]
            kind = _NUMBER if type(value) is float else kind_of(value)
            if key not in reported:
                self.tags.layout.add([key] if kind is _NUMBER else [])
            elif reported[key].kind is not kind:
                self._warn(
                    ("kind", key),
                    f"The kind of {key!r} was {reported[key].kind} and is now {kind}. TensorBoard "
                    "shows one kind for a tag, so the new value is skipped. Use another key.",
                )
                values = {other: values[other] for other in values if other != key}
                continue
            if kind is _NUMBER and key not in marked:
                numbers[key] = value
            else:
                mark = contents.MARK if key in marked else b""
                events.append(encoding.event(when, step, mark + self._body(key, step, value)))
        if numbers:
            packer = encoding.scalar_body(tuple(numbers))
            events.insert(0, packer.event(when, step, numbers.values()))
        self.append(step, events)
        for key in values:
            if key in reported:
                reported[key].add(step)
            else:
                reported[key] = Tag(kind_of(values[key]), step)
        return values

    def append(self, step: int, events: list[bytes], can_wait: bool = True) -> None:
        """Writes events with steps up to `step`, after the chart layout if that has changed.

        Unless it `can_wait`, even a large layout is written at once.
        """
        layout, appender = self.tags.layout, self.appender
        if layout.is_stale and (appender.written >= layout.due_at or not can_wait):
            change = layout.changes(time.time())
            events = change + events
            appender.write(max(step, layout.count) if change else step, records.frame(events))
            layout.note_written(change, appender.written)
        else:
            appender.write(step, records.frame(events))
        self.count += len(events)

    def begin_status(self) -> None:
        """Makes the run's status ours. It is unfinished until `end_status`."""
        self._status = self._status or status.Unfinished(self.folder.path)

    def end_status(self, ending: Ending) -> None:
        if self._status is not None:
            self._status.end_if_moved()
            status.end(self.folder.path, ending)
            self._status = None

    def state(self) -> RunState:
        """It only reads, so a signal handler may ask at any moment."""
        tags = self.tags
        return RunState(
            history=self.appender.history,
            steps=dict(tags.logged),
            layouts=tags.layout.count,
            layout_digest=tags.layout.digest,
            reported={key: (tag.kind, tag.highest) for key, tag in list(tags.reported.items())},
            embeddings=self.projector.listed,
        )

    def is_deleted(self) -> bool:
        return self.appender.has_lost_files() or not (self.folder.path / LOCK_NAME).exists()

    def recreate(self) -> None:
        """Makes a deleted folder again, with the files that are still open. Call `close` next."""
        if self._status is not None:
            self._status.end_if_moved()
        self._lock.release()
        self._lock = Lock.take(self.folder.path / LOCK_NAME, self.folder.path)
        self.appender.save_lost_files()

    def close(self) -> None:
        if self._status is not None:
            self._status.close()
        self.appender.close()
        self._lock.release()

    def suspend(self) -> None:
        """Closes the run, and remembers enough for `resume`."""
        self._was_appending = self.appender.is_appending()
        with contextlib.suppress(OSError):
            self._files_at_close = self.folder.stamps()
        self.close()

    def resume(self) -> bool:
        """Opens the run again, unless its files have changed. Then `restore` has nothing to do."""
        self._lock = Lock.take(self.folder.path / LOCK_NAME, self.folder.path)
        self._is_unchanged = self.folder.stamps() == self._files_at_close
        self._aside, self._files_at_close = SetAside(self.folder), None
        if not self._is_unchanged:
            self.close()
        elif self._was_appending:
            self.appender.continue_last_file()
        return self._is_unchanged

    def _body(self, key: str, step: int, value: float | Rendered) -> bytes:
        if isinstance(value, float):
            return encoding.scalar_body((key,))([value])
        if value.embedding is not None:
            self.projector.add(key, step, value.embedding)
        return value.body

    def _is_copy_of(self, state: RunState) -> bool:
        """Whether some files of the snapshot's run are here. A new folder has none."""
        if self.folder.history_ids():
            return self.folder.has_any(state.history)
        return bool(self.folder.config_ids()) or status.read(self.folder.path) is not None

    def _keep_what_waited(self, state: RunState) -> None:
        """Of the events after the history of `state`, keeps only the values that were waiting."""

        def edit(number: int, event: bytes) -> list[bytes]:
            step = encoding.step_of(event)
            is_late = lambda key: number >= count and step > state.waiting.get(key, -1)  # noqa: E731
            return contents.without(event, is_late)

        count = sum(1 for _ in events_of(self.folder, state.history))
        self.revise(edit)

    def _write_configuration(self, configuration: Configuration) -> None:
        if not configuration.is_in(self.folder):
            self.appender.end_file()  # A live reader follows only the newest file.
        configuration.write(self.folder, self._author, self._aside, self._warn)
        self._aside.announce()
        self._configuration = configuration
