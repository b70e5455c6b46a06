"""A training run that is open for writing."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from typing import Any, Iterator, Sequence

from .._events import encoding
from .._events.folder import TRAINING, RunFolder
from .._events.lock import FolderLock
from .._events.set_aside import SetAside
from .._events.writer import EventWriter
from .._numbers import as_number
from .._run.curves import Curves, Entry
from .._values.embedding import EmbeddingFiles
from .._values.graph import GRAPH_KEY
from .._values.render import NUMBER, Rendered
from .._warnings import WarnOnce
from . import wandb_sync
from .configuration import Configuration
from .projector import Projector

_BATCH = 2000
#: While writing fails, reported values wait in memory up to this size. Log entries always wait.
_MOST_WAITING_BYTES = 64 << 20


class Run:
    """Takes a folder back to the moment of a snapshot, and writes on from there.

    Once it is open, a disk that fails costs one warning and raises nothing.

    Args:
        path: The folder.
        saved: What `state` returned at the snapshot. Empty for a fresh run.
        log: The log as the snapshot restored it.
        curves: A new encoder.
        configuration: The hyperparameters of this start.
        warn: Takes the warnings.
    """

    def __init__(
        self,
        path: Path,
        saved: dict[str, Any],
        log: Sequence[Entry],
        curves: Curves,
        configuration: Configuration,
        warn: WarnOnce,
    ) -> None:
        self._folder = RunFolder(path)
        self._curves = curves
        self._warn = warn
        self._writer = EventWriter(self._folder, TRAINING)
        self._settings = [curves.step, curves.selection.patterns]
        self._projector = Projector(path, saved.get("embeddings", []), warn)
        #: The kind and last step of each reported key.
        self._reported: dict[str, list[Any]] = dict(saved.get("reported", {}))
        self.forwarded: int = saved.get("forwarded", 0)
        self._last_entry = saved.get("last_entry")
        #: Set while the state and the files may disagree. Only an exception leaves it set.
        self.interrupted = False
        self._lock = FolderLock(path)
        try:
            self._resume(saved, log, configuration)
            wandb_sync.announce(path, warn)
        except BaseException:
            self.close()
            raise

    def has(self, key: str) -> bool:
        """Whether a value was reported under `key`."""
        return key in self._reported

    def logs(self, key: str) -> bool:
        """Whether the log has a curve under `key`."""
        return key in self._curves.steps

    def would_log(self, key: str) -> bool:
        """Whether a log key called `key` would get a curve."""
        return self._curves.writes(key)

    def forward(self, log: Sequence[Entry], elapsed_time: float) -> None:
        """Writes the entries that are new."""
        while self.forwarded < len(log):
            with self._changing():
                now = time.time()
                entries = log[self.forwarded : self.forwarded + _BATCH]
                events = self._curves.encode(entries, now - elapsed_time, now)
                self.forwarded += len(entries)
                self._last_entry = _fingerprint(entries[-1])
                self._write(events)

    def add(self, step: int, values: Sequence[Rendered]) -> None:
        """Writes reported values."""
        if self._writer.backlog_bytes > _MOST_WAITING_BYTES:
            self._write([])
            if self._writer.backlog_bytes:
                return
        now = time.time()
        with self._changing():
            numbers: dict[str, float] = {}
            bodies = []
            for tag, kind, data in values:
                if not self._admit(tag, kind, step):
                    continue
                if isinstance(data, EmbeddingFiles):
                    with self._surviving():
                        self._projector.add(tag, step, data)
                elif isinstance(data, bytes):
                    bodies.append(data)
                else:
                    numbers[tag] = data
            if numbers:
                bodies.append(encoding.scalar_body(tuple(numbers))(list(numbers.values())))
            events = [encoding.event(now, step, body) for body in bodies]
            self._write(self._curves.note_tags(numbers, now) + events)

    def sync(self) -> None:
        with self._changing(), self._surviving():
            self._writer.sync()

    def state(self) -> dict[str, Any]:
        """All that a later `Run` needs in order to return to this moment."""
        return {
            "history": self._writer.history,
            "complete": not (self.interrupted or self._writer.backlog_bytes),
            "forwarded": self.forwarded,
            "last_entry": self._last_entry,
            "settings": self._settings,
            "steps": dict(self._curves.steps),
            "layouts": self._curves.layouts,
            "layout_digest": self._curves.layout_digest,
            "reported": dict(self._reported),
            "embeddings": list(self._projector.listed),
        }

    def close(self) -> None:
        self._writer.close()
        self._lock.release()

    def _resume(
        self, saved: dict[str, Any], log: Sequence[Entry], configuration: Configuration
    ) -> None:
        curves, path = self._curves, self._folder.path
        foreign = self._folder.foreign_names()
        if foreign:
            self._warn(
                "foreign",
                f"{path} holds event files from another writer, such as {foreign[0]}. They are "
                "left as they are, and TensorBoard mixes them into this run. Move them away.",
            )
        curves.steps = dict(saved.get("steps", {}))
        curves.layouts = saved.get("layouts", 0)
        curves.layout_digest = saved.get("layout_digest", 0)
        same_log = self.forwarded == 0 or (
            self.forwarded <= len(log) and _fingerprint(log[self.forwarded - 1]) == self._last_entry
        )
        same_curves = same_log and saved.get("settings", self._settings) == self._settings

        def is_not_from_the_log(event: bytes) -> bool:
            return curves.steps.keys().isdisjoint(encoding.scalar_tags(event))

        aside = SetAside(self._folder)
        try:
            history = [(file_id, length) for file_id, length in saved.get("history", [])]
            found = self._writer.rewind(
                history, aside, None if same_curves else is_not_from_the_log
            )
            self._projector.write_config(aside)
            configuration.write(self._folder, TRAINING, aside, self._warn)
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot prepare the folder {path}: {error}. Nothing is lost. Free some space or "
                "make the folder writable, and start again.",
            ) from error
        finally:
            aside.announce()
        if not (found and same_curves and saved.get("complete", True)):
            self._catch_up(log)
        numbers = [tag for tag, (kind, _) in self._reported.items() if kind == NUMBER]
        with self._surviving():
            self._writer.start_file(curves.refresh_layout(time.time(), [*curves.steps, *numbers]))

    def _catch_up(self, log: Sequence[Entry]) -> None:
        """Finds from the events themselves how much of the log they hold."""
        logged = self._curves.steps
        steps: dict[str, int] = {}
        has_graph = False
        for event in self._writer.events():
            step = encoding.step_of(event)
            steps.update((tag, step) for tag in encoding.scalar_tags(event) if tag in logged)
            has_graph = has_graph or encoding.has_graph(event)
        if not has_graph:
            self._reported.pop(GRAPH_KEY, None)
        self._curves.steps, self._curves.layout_digest = steps, None
        self.forwarded = self._curves.count_written(log)
        self._last_entry = _fingerprint(log[self.forwarded - 1]) if self.forwarded else None

    def _admit(self, tag: str, kind: str, step: int) -> bool:
        earlier_kind, earlier_step = self._reported.get(tag, (kind, -1))
        if kind != earlier_kind:
            self._warn(
                ("kind", tag),
                f"{tag!r} was reported as {earlier_kind} and now as {kind}. TensorBoard shows one "
                "kind for a tag, so the new value is skipped. Use another key.",
            )
        elif step <= earlier_step:
            self._warn(
                ("repeated step", tag),
                f"{tag!r} is already written for iteration {earlier_step}, so the value at "
                f"iteration {step} is skipped. Report it before the snapshot is taken.",
            )
        else:
            self._reported[tag] = [kind, step]
            return True
        return False

    def _write(self, events: list[bytes]) -> None:
        with self._surviving():
            self._writer.write(events)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        self.interrupted = True
        yield
        self.interrupted = False

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._warn(
                "disk",
                f"Cannot write to {self._folder.path}: {error}. Training goes on, and the missed "
                "entries will follow when writing works again.",
            )


def _fingerprint(entry: Entry) -> str:
    return repr([as_number(entry.get(key)) for key in ("iteration", "elapsed_time")])
