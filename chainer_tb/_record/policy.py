"""What a `Recorder` asks of its policy."""

from __future__ import annotations

from typing import Optional, Tuple

from .dashboards.configuration import Configuration
from .open_run import Run
from .state import RunState
from .values.base import Values

#: The step, the wall time and the values of one write. A step of None is the key's next step.
Write = Tuple[Optional[int], float, Values]


class Policy:
    """Decides what a resume keeps. A method that raises OSError can be called again."""

    #: Asks for `flush` as soon as the current write is done.
    is_flush_due = False

    def restart(self) -> None:
        """Makes the next `open` begin a new start."""

    def open(self, run: Run, state: RunState | None, configuration: Configuration) -> None:
        """Restores the run to `state`. This is also called when a run reopens after a failure."""
        raise NotImplementedError

    def forget_history(self, state: RunState) -> None:
        """Some event files were deleted. The run will reopen at `state`, which has the others."""

    def catch_up(self, run: Run) -> None:
        """Writes the new entries of the log, if the policy follows one."""

    def write(self, run: Run, write: Write) -> None:
        raise NotImplementedError

    def flush(self, run: Run) -> None:
        """Makes the changes to the history that the policy has put off."""

    def describe(self, state: RunState) -> None:
        """Adds the policy's own fields to the state for a snapshot."""

    def count_unwritten(self) -> int:
        """The number of log entries that are not written yet."""
        return 0
