"""A run's folder, open for writing. `Writer` and `convert` both work through it."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from typing import Callable, Iterator, Sequence

from .._compat import wandb_sync
from .._dashboards import projector
from .._dashboards.charts import ChartsArgument, Layout
from .._dashboards.configuration import Configuration
from .._files import check_writable
from .._store import rewinding
from .._store.appender import Appender
from .._store.backlog import Chunk
from .._store.folder import TRAINING, RunFolder
from .._store.history import as_found, events_of
from .._store.lock import LOCK_NAME, Lock
from .._store.set_aside import SetAside
from .._tfevents import encoding, points, records
from .._tfevents.points import Kind
from .._values.embedding import EmbeddingFiles
from .._values.render import Rendered
from .._warnings import WarnOnce
from . import status
from .state import RunState
from .tags import Tags

#: Hears of a point: the number of its event in the history, its key, its kind and its step.
Visitor = Callable[[int, str, Kind, int], None]


def check_folder(path: Path, argument: str) -> None:
    """Says why no run could be written at `path`. Changes nothing."""
    Lock.check(path / LOCK_NAME, path)
    check_writable(path, argument)


class Run:
    """Holds the folder's lock from the start. `restore` comes next, and `close` last.

    A write that fails goes to `on_error`, and waits for one that works. The methods that change
    the history raise OSError.

    Attributes:
        is_torn: A revision stopped half way, and only `restore` mends that.
        lost: The key of each embedding that the disk did not take.
    """

    def __init__(
        self,
        path: Path,
        charts: ChartsArgument,
        warn: WarnOnce,
        on_error: Callable[[OSError], None],
        author: str = TRAINING,
    ) -> None:
        self.folder = RunFolder(path)
        self.appender = Appender(self.folder, author, on_error)
        self.tags = Tags(Layout(charts), {}, {})
        self.is_torn = False
        self.lost: list[str] = []
        self._charts = charts
        self._warn = warn
        self._on_error = on_error
        self._author = author
        self._aside = SetAside(self.folder)
        self._projector = projector.Projector(path, [], warn)
        self._lock = Lock.take(path / LOCK_NAME, path)

    @contextlib.contextmanager
    def opening(self) -> Iterator[None]:
        """Surrounds the first steps of a training run. If they fail, the run is closed."""
        path = self.folder.path
        try:
            for name in self.folder.foreign_names()[:1]:
                self._warn(
                    "foreign",
                    f"{path} holds event files from another writer, such as {name}. They are left "
                    "as they are, and TensorBoard mixes them into this run. Move them away.",
                )
            try:
                yield
            except OSError as error:
                raise OSError(
                    error.errno,
                    f"Cannot prepare the folder {path}: {error}. Nothing is lost. Free some space "
                    "or make the folder writable",
                ) from error
            status.begin(path)
            wandb_sync.announce(path, self._warn)
        except BaseException:
            self.close()
            raise

    def restore(self, state: RunState | None, configuration: Configuration | None) -> bool:
        """Makes the folder hold what it held at `state`. None keeps what it has, in either place.

        Returns False if `tags` may not match the events, so that `recount` has to follow.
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
                configuration.write(folder, self._author, aside, self._warn)
        finally:
            aside.announce()
        return found and state.complete

    def configure(self, configuration: Configuration) -> None:
        """Replaces the hyperparameters of a run that is being written."""
        try:
            configuration.write(self.folder, self._author, self._aside, self._warn)
        finally:
            self._aside.announce()
        self.appender.end_file()  # A live reader follows only the newest file.

    def events(self) -> Iterator[bytes]:
        return events_of(self.folder, self.appender.history)

    def recount(self, visit: Visitor | None = None) -> int:
        """Learns the tags anew from the events themselves. Returns the number of events."""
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
        self._projector.write_config(self._aside)
        self._aside.announce()
        return count

    def revise(self, edit: rewinding.Edit) -> None:
        """Edits the history, and sets aside what that takes off the charts. `recount` follows."""
        appender = self.appender
        if appender.backlog.has_light():
            appender.flush()
        if appender.backlog.has_light():
            raise OSError("earlier values are still waiting for room")
        position = rewinding.plan_revision(
            self.folder, self._author, appender.history, edit, self._aside
        )
        self.is_torn = True
        appender.go_to(position)
        rewinding.finish_revision(self.folder)
        self.is_torn = False

    def add(self, step: int, when: float, values: Sequence[Rendered]) -> None:
        """Writes values. A key keeps its kind."""
        numbers: dict[str, float] = {}
        chunks: list[Chunk] = []
        for key, kind, data in values:
            earlier = self.tags.reported.get(key)
            if earlier is not None and earlier[0] is not kind:
                self._warn(
                    ("kind", key),
                    f"The kind of {key!r} was {earlier[0]} and is now {kind}. TensorBoard shows "
                    "one kind for a tag, so the new value is skipped. Use another key.",
                )
                continue
            if isinstance(data, EmbeddingFiles):
                try:
                    self._projector.add(key, step, data)
                except OSError as error:
                    self.lost.append(key)
                    self._on_error(error)
                    continue
                data = points.embedding_marker(key)
            if isinstance(data, bytes):
                chunks.append((key, records.frame([encoding.event(when, step, data)])))
            else:
                numbers[key] = data
            self.tags.report(key, kind, step)
        if numbers:
            body = encoding.scalar_body(tuple(numbers))(numbers.values())
            chunks.insert(0, (None, records.frame([encoding.event(when, step, body)])))
        self.append(step, chunks)

    def append(self, step: int, chunks: list[Chunk]) -> None:
        """Writes records that are entered in `tags`, after the layout that they call for."""
        if self.tags.layout.is_stale:
            self.write_layout(self.appender.written)
        self.appender.write(step, chunks)

    def write_layout(self, written: int | None = None) -> None:
        layout = self.tags.layout
        event = layout.refresh(time.time(), written) if layout.is_stale else None
        if event is not None:
            self.appender.write(layout.count, [(None, records.frame([event]))])

    def state(self) -> RunState:
        """Only reads, so a signal handler may ask at any moment."""
        tags = self.tags
        return RunState(
            history=self.appender.history,
            complete=not self.appender.backlog.size,
            steps=dict(tags.logged),
            layouts=tags.layout.count,
            layout_digest=tags.layout.digest,
            reported=dict(tags.reported),
            embeddings=self._projector.listed,
        )

    def put_back(self) -> None:
        """Makes the folder again, after it was deleted, with the one file that is still open."""
        self._lock.release()
        self._lock = Lock.take(self.folder.path / LOCK_NAME, self.folder.path)
        self.appender.put_back()

    def close(self) -> None:
        self.appender.close_file()
        self._lock.release()
