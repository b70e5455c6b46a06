"""Where in a trainer's `out` its run goes."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

from ..._record.open_run import check_folder
from ..._record.store.history import History
from ..._record.writers import sharing


class FolderChoice:
    """The folder that the user named. `chainer-tb run` has a subclass that chooses one."""

    def __init__(self, name: Path) -> None:
        self.name = name

    def __fspath__(self) -> str:
        return str(self.name)

    def check(self, out: Path) -> None:
        """Raises if the run could not be written. Changes nothing."""
        try:
            check_folder(out / self.name, "tensorboard_out")
        finally:  # If the lock is held by a writer of this process, that is the better message.
            sharing.refuse_writers(out / self.name)

    def open(self, out: Path, history: History, open_folder: Callable[[Path], None]) -> bool:
        """Calls `open_folder`, which raises BusyError for a folder that is held.

        `history` is that of the loaded snapshot. Returns False if no run will be written.
        """
        open_folder(out / self.name)
        return True
