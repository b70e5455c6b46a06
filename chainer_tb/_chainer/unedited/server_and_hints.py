"""What `chainer-tb run` does as a Trainer starts, besides writing its run."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
from pathlib import Path
from typing import Any, Callable

import chainer
from chainer.training import Trainer

from ..._base.files import names_in
from ..._base.warnings import WarnOnce, say
from ..._record.store.folder import RunFolder
from ..._view.server.server import launch
from ..extensions.tensorboard_report import require_report
from ..trainer.log_follower import is_rank_zero
from ..trainer.triggers import every_iteration

#: The attribute of a trainer that lists the extensions which `chainer-tb run` added.
ADDED = "_chainer_tb_added"
#: By then, rank 0 has begun its run in a folder that the ranks share.
_RANK_ZERO_SECONDS = 60


class ServerAndHints(chainer.training.Extension):  # type: ignore[misc]
    """Starts TensorBoard if that was asked for, and tells a rank whose run is not written.

    Args:
        note_trainer: Hears that a Trainer runs.
        hint: Prints a line, once for the process.
    """

    name = "chainer_tb_run"
    trigger = staticmethod(every_iteration)

    def __init__(
        self, settings: dict[str, Any], note_trainer: Callable[[], None], hint: WarnOnce
    ) -> None:
        self._settings = settings
        self._note_trainer = note_trainer
        self._hint = hint
        #: The `out` of a rank other than 0 that may be a job of its own.
        self._out_to_check: Path | None = None
        self._check_at = 0.0

    def initialize(self, trainer: Trainer) -> None:
        self._note_trainer()
        settings = self._settings
        if not is_rank_zero(trainer):  # Its optimizer works together with rank 0's.
            return
        if not settings["is_rank_zero"]:
            if require_report(trainer, self) in vars(trainer)[ADDED]:
                self._out_to_check = Path(trainer.out).absolute()
                self._check_at = time.monotonic() + _RANK_ZERO_SECONDS
        elif settings["view"]:
            settings["view"] = False
            _view(trainer.out, settings["server"])

    def __call__(self, trainer: Trainer) -> None:
        if self._out_to_check is not None and time.monotonic() > self._check_at:
            self.finalize()

    def finalize(self) -> None:
        out, self._out_to_check = self._out_to_check, None
        with contextlib.suppress(OSError):
            if out is not None and not any(RunFolder(out / n).own_ids() for n in names_in(out)):
                self._hint(
                    "rank",
                    f"only MPI rank 0 writes a run, so {out} has none. If the ranks are separate "
                    "jobs, add trainer.extend(chainer_tb.TensorboardReport()) to the script.",
                )


def _view(out: str, options: dict[str, Any]) -> None:
    try:
        server = launch(out, **options)
    except (ImportError, RuntimeError) as error:
        WarnOnce()("view", f"Training goes on without TensorBoard: {error}")
    else:
        say(f"TensorBoard is at {server.url}")
        atexit.register(_linger, os.getpid())


def _linger(process: int) -> None:
    """Someone at a terminal wants to look on. A batch job has to end."""
    if os.getpid() == process and sys.stdin is not None and os.isatty(0):
        say("the script has ended. Ctrl-C stops TensorBoard.")
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                time.sleep(60)
