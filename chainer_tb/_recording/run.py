"""A run's folder, open for writing. `Recorder` and `convert` both work through it."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Callable, Iterator

from .._compat import wandb_sync
from .._dashboards import projector
from .._dashboards.charts import Charts, Layout
from .._dashboards.configuration import Configuration
from .._files import check_writable
from .._store import rewinding
from .._store.appender import Appender
from .._store.folder import TRAINING, RunFolder
from .._store.history import as_found, events_of
from .._store.lock import LOCK_NAME, Lock
from .._store.set_aside import SetAside
from .._tfevents import encoding, points, records
from .._tfevents.points import Kind
from .._values.base import Rendered
from .._values.render import Values
from .._warnings import WarnOnce
from .attempts import UnfinishedError
from .state import RunState
from .tags import Tags

#: Takes a point: the number of its event in the history, its key, its kind and its step.
Visitor = Callable[[int, str, Kind, int], None]


def check_folder(path: Path, argument: str) -> None:
    """Raises if no run could be written at `path`. Changes nothing."""
    Lock.check(path / LOCK_NAME, path)
    check_writable(path, argument)


class Run:
    """Takes the folder's lock. Call `restore` next, and `close` last.

    A method that raises OSError has not changed the history, and can be called again.
    """

    def __init__(self, path: Path, charts: Charts, warn: WarnOnce, author: str = TRAINING) -> None:
        self.folder = RunFolder(path)
        self.appender = Appender(self.folder, author)
        self.tags = Tags(Layout(charts), {}, {})
        self._charts = charts
        self._configuration: Configuration | None = None
        self._warn = warn
        self._author = author
        self._aside = SetAside(self.folder)
        self._projector = projector.Projector(path, [], warn)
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
        folder, aside = self.folder, self._aside
        try:
            rewinding.finish_revision(folder)
            if state is None:
                listed = projector.listed_in(folder.path)
                state = RunState(as_found(folder), complete=False, embeddings=listed)
            position, found = rewinding.rewind(folder, self._author, state.history, aside)
            self.appender.go_to(position)
            layout = Layout(self._charts, state.layouts, state.layout_digest)
            self.tags = Tags(layout, state.steps, state.reported)
            self._projector = projector.Projector(folder.path, state.embeddings, self._warn)
            self._projector.write_config(aside)
            if configuration is not None:
                self._write_configuration(configuration)
        finally:
            aside.announce()
        return found and state.complete

    def configure(self, configuration: Configuration, charts: Charts) -> None:
        """Applies hyperparameters and charts that were given after the run opened."""
        if configuration and configuration is not self._configuration:
            self._write_configuration(configuration)
        if charts is not self._charts:
            self.tags.set_layout(self.tags.layout.with_charts(charts))
            self._charts = charts

    def events(self) -> Iterator[bytes]:
        return events_of(self.folder, self.appender.history)

    def recount(self, visit: Visitor | None = None) -> int:
        """Rebuilds `tags` from the events. Returns the number of events."""
        of_log = set() if visit else set(self.tags.logged)
        logged: dict[str, int] = {}
        reported: dict[str, tuple[Kind, int]] = {}
        layout, embeddings, count = Layout(self._charts), set(), 0
        for count, event in enumerate(self.events(), 1):
            kinds, step = points.kinds_in(event), encoding.step_of(event)
            if not kinds and points.is_layout(event):
                layout.follow(event, keep_own=visit is not None)
            for key, kind in kinds.items():
                if key in of_log:
                    logged[key] = step
                elif key not in reported or reported[key][1] < step:
                    reported[key] = kind, step
                if kind is Kind.EMBEDDING:
                    embeddings.add(projector.name_of(key, step))
                if visit is not None:
                    visit(count - 1, key, kind, step)
        self.tags = Tags(layout, logged, reported)
        self._projector.keep(embeddings)
        try:
            self._projector.write_config(self._aside)
        except OSError as error:
            raise UnfinishedError(error) from error
        self._aside.announce()
        return count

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
            rewinding.finish_revision(self.folder)
        except OSError as error:
            raise UnfinishedError(error) from error

    def drop(self, is_dropped: Callable[[str, int], bool]) -> None:
        """Sets aside the points that `is_dropped(key, step)` picks. Call `recount` next."""
        self.revise(
            lambda _, event: points.without(event, lambda k: is_dropped(k, encoding.step_of(event)))
        )

    def add(self, step: int, when: float, values: Values) -> None:
        """Writes values. One whose key already has another kind is skipped."""
        numbers: dict[str, float] = {}
        events, kinds = [], {}
        for key, value in values.items():
            kind = value.kind if isinstance(value, Rendered) else Kind.NUMBER
            earlier = self.tags.reported.get(key)
            if earlier is not None and earlier[0] is not kind:
                self._warn(
                    ("kind", key),
                    f"The kind of {key!r} was {earlier[0]} and is now {kind}. TensorBoard shows "
                    "one kind for a tag, so the new value is skipped. Use another key.",
                )
                continue
            kinds[key] = kind
            if isinstance(value, Rendered):
                if value.embedding is not None:
                    self._projector.add(key, step, value.embedding)
                events.append(encoding.event(when, step, value.body))
            else:
                numbers[key] = value
        if numbers:
            body = encoding.scalar_body(tuple(numbers))(numbers.values())
            events.insert(0, encoding.event(when, step, body))
            self.tags.layout.add(numbers)
        self.append(step, events)
        for key, kind in kinds.items():
            self.tags.reported[key] = kind, step

    def append(self, step: int, events: list[bytes], can_wait: bool = True) -> None:
        """Writes events with steps up to `step`, after the chart layout if that has changed.

        Unless it `can_wait`, even a large layout is written at once.
        """
        layout, appender = self.tags.layout, self.appender
        is_due = layout.is_stale and (appender.written >= layout.due_at or not can_wait)
        change = layout.changes(time.time()) if is_due else []
        appender.write(max(step, layout.count) if change else step, records.frame(change + events))
        if is_due:
            layout.note_written(change, appender.written)

    def state(self) -> RunState:
        """It only reads, so a signal handler may ask at any moment."""
        tags = self.tags
        return RunState(
            history=self.appender.history,
            steps=dict(tags.logged),
            layouts=tags.layout.count,
            layout_digest=tags.layout.digest,
            reported=dict(tags.reported),
            embeddings=self._projector.listed,
        )

    def is_deleted(self) -> bool:
        return bool(self.appender.deleted_ids()) or not (self.folder.path / LOCK_NAME).exists()

    def recreate(self) -> None:
        """Makes a deleted folder again, with the files that are still open. Call `close` next."""
        self._lock.release()
        self._lock = Lock.take(self.folder.path / LOCK_NAME, self.folder.path)
        self.appender.save_deleted_files()

    def close(self) -> None:
        self.appender.close()
        self._lock.release()

    def _write_configuration(self, configuration: Configuration) -> None:
        if not configuration.is_in(self.folder):
            self.appender.end_file()  # A live reader follows only the newest file.
        configuration.write(self.folder, self._author, self._aside, self._warn)
        self._aside.announce()
        self._configuration = configuration
