"""The names in a run's folder, and which of them are ours."""

from __future__ import annotations

import re
import socket
import time
from pathlib import Path
from typing import Iterable

from ..._base.files import Stamp, names_in, stamps_in, token

#: The author of what a trainer writes. Each converted log is an author of its own.
TRAINING = "run"
#: Ends the id of a file that holds the hyperparameters instead of a part of the history.
CONFIG_SUFFIX = ".config"

_PREFIX = "events.out.tfevents."
_OURS = re.compile(r"\d{10}\.[\w.-]+\.chainer_tb\.([a-z0-9]+)\.[0-9a-f]{8}(\.config)?")


def is_by(author: str, name: str) -> bool:
    """Whether `name` is that of an event file of ours, by that author."""
    return f".chainer_tb.{author}." in name


class RunFolder:
    """Finds event files by id: the part of the name that follows ``tfevents.``."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def file(self, file_id: str) -> Path:
        return self.path / (_PREFIX + file_id)

    def own_ids(self) -> list[str]:
        """Our event files, in the order in which TensorBoard loads them."""
        return [name[len(_PREFIX) :] for name in self._event_names() if self.is_ours(name)]

    def history_ids(self) -> list[str]:
        return [file_id for file_id in self.own_ids() if not file_id.endswith(CONFIG_SUFFIX)]

    def config_ids(self) -> list[str]:
        return [file_id for file_id in self.own_ids() if file_id.endswith(CONFIG_SUFFIX)]

    def has_any(self, history: Iterable[tuple[str, int]]) -> bool:
        """Whether a snapshot's history is of this run. Event files are cut, but never deleted."""
        return any(self.file(file_id).exists() for file_id, _ in history)

    def authors(self) -> set[str]:
        return {_OURS.sub(r"\1", file_id) for file_id in self.own_ids()}

    def foreign_names(self) -> list[str]:
        """Files that TensorBoard loads but we did not write."""
        return [name for name in self._event_names() if not self.is_ours(name)]

    def stamps(self) -> list[tuple[str, Stamp]]:
        return stamps_in(self.path, self._event_names())

    def new_id(self, author: str, after: Iterable[str] = ()) -> str:
        """An id that sorts after all others, whatever the clock says."""
        ids = [name[len(_PREFIX) :] for name in self._event_names()] + list(after)
        taken = [int(i[:10]) for i in ids if re.match(r"(?!9{10})[0-9]{10}", i)]
        number = max(int(time.time()), max(taken, default=0) + 1)
        # W&B syncs only files that have this machine's name here, as TensorFlow's have.
        host = re.sub(r"[^A-Za-z0-9.-]|tfevents|^$", "_", socket.gethostname())
        return f"{number:010d}.{host}.chainer_tb.{author}.{token()}"

    def _event_names(self) -> list[str]:
        return sorted(name for name in names_in(self.path) if "tfevents" in name)

    def is_ours(self, name: str) -> bool:
        return (
            name.startswith(_PREFIX)
            and _OURS.fullmatch(name[len(_PREFIX) :]) is not None
            and not (self.path / name).is_symlink()
        )
