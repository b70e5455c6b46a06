"""The one Recorder of a folder, for all the SummaryWriters of this process that use it."""

from __future__ import annotations

import threading
from pathlib import Path

from .._recording.recorder import Recorder
from .._recording.run import check_folder
from .._recording.step_policy import StepPolicy
from .._warnings import WarnOnce, sparing

#: Guards the lending. A garbage collection may give a recorder back while it is held.
lending = threading.RLock()

_shared: dict[Path, Shared] = {}


class Shared:
    def __init__(self, folder: Path) -> None:
        check_folder(folder, "path")
        warn = WarnOnce()
        self.policy = StepPolicy(warn)
        self.recorder = Recorder(folder, self.policy, warn)
        self.users = 0

    def give_back(self, error: BaseException | None = None) -> None:
        with lending:
            self.users -= 1
            if not self.users:
                del _shared[self.recorder.folder]
                with sparing(error):
                    self.recorder.close(error)


def borrow(folder: Path) -> Shared:
    with lending:
        shared = _shared[folder] = _shared.get(folder) or Shared(folder)
        shared.users += 1
        return shared
