"""Where in a trainer's `out` its run goes."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable

from ..._base.files import local_path
from ..._record.open_run import check_folder
from ..._record.store.history import History
from ..._record.writers.shared_run import folders


class FolderChoice:
    """Takes the folder that the user named. `chainer-tb run` has a subclass that picks a free one.

    Attributes:
        held: The folder, from `take` until `release`. The writers of this process wait meanwhile.
    """

    def __init__(self, name: Path) -> None:
        self.held: Path | None = None
        self._name = name

    def prepare(self, out: object, enabled: bool) -> Path:
        """Returns the folder that it expects to take. Changes nothing."""
        self._out = local_path(out, "The trainer's out").absolute()
        if enabled:
            self._check(self._out / self._name)
        return self._out / self._name

    def needs_parameter_count(self, history: History, hparams: dict[str, Any]) -> bool:
        """Whether the choice has to wait until the first update has made the lazy parameters."""
        return False

    def take(
        self, history: History, hparams: dict[str, Any], open_run: Callable[[Path], None]
    ) -> bool:
        """Calls `open_run`, which raises BusyError for a folder that is held.

        `history` is that of the loaded snapshot. Returns False if no run will be written.
        """
        self._hold(self._out / self._name, open_run)
        return True

    def release(self) -> None:
        held, self.held = self.held, None
        if held is not None:
            folders.set_training(held, False)

    def _check(self, folder: Path) -> None:
        try:
            check_folder(folder, "tensorboard_out")
        finally:  # If the lock is held by a writer of this process, that is the better message.
            folders.refuse_writers(folder)

    def _hold(self, folder: Path, open_run: Callable[[Path], None]) -> None:
        folders.refuse_writers(folder)  # Another `initialize` may have made one.
        open_run(folder)
        self.held = folder
        folders.set_training(folder, True)
