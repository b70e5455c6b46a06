"""What a snapshot remembers of a run. docs/architecture.md explains each key."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import field
from pathlib import Path
from typing import Any

from .._base.files import replacing
from .store.history import History
from .tfevents.contents import Kind

POSTSCRIPTS = "postscripts"


@dataclasses.dataclass
class RunState:
    """The fields are the stored keys. A new one needs a default, for older snapshots."""

    history: History = field(default_factory=list)
    complete: bool = True
    forwarded: int = 0
    last_entry: str | None = None
    settings: list[Any] | None = None
    steps: dict[str, int] = field(default_factory=dict)
    layouts: int = 0
    layout_digest: int | None = 0
    reported: dict[str, tuple[Kind, int]] = field(default_factory=dict)
    embeddings: list[dict[str, Any]] = field(default_factory=list)
    by_step: bool = False
    postscript: str | None = None
    waiting: dict[str, int] = field(default_factory=dict)

    @property
    def is_by_epoch(self) -> bool:
        """Whether the curves of the log have the epoch as their step."""
        return self.settings is not None and self.settings[0] == "epoch"

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> RunState:
        names = (each.name for each in dataclasses.fields(cls))
        state = cls(**{name: document[name] for name in names if name in document})
        state.history = [(file_id, length) for file_id, length in state.history]
        state.reported = {key: (Kind(kind), step) for key, (kind, step) in state.reported.items()}
        return state

    def to_json(self) -> dict[str, Any]:
        reported = {key: [kind.value, step] for key, (kind, step) in self.reported.items()}
        return {**vars(self), "reported": reported}

    def write_as_postscript(self, folder: Path, name: str) -> None:
        """Keeps this state for the snapshots that were taken earlier in the same iteration."""
        (folder / POSTSCRIPTS).mkdir(exist_ok=True)
        with replacing(folder / POSTSCRIPTS / name) as file:
            file.write(json.dumps(self.to_json()).encode())

    def read_postscript(self, folder: Path) -> RunState | None:
        """The state at the end of the snapshot's iteration, if more was written by then."""
        path = folder / POSTSCRIPTS / Path(self.postscript or "").name
        return self.from_json(json.loads(path.read_bytes())) if path.is_file() else None
