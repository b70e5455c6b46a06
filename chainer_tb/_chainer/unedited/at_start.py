"""What `chainer-tb run` does as training starts, besides writing its run."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
from typing import Any, Callable, Sequence

import chainer
from chainer.training import Trainer

from ..._base.warnings import WarnOnce, say
from ..._view.server.server import launch
from ..trainer.log_follower import is_rank_zero
from ..trainer.triggers import every_iteration


class AtStart(chainer.training.Extension):  # type: ignore[misc]
    """Starts TensorBoard if that was asked for, and tells `note_training` that a Trainer runs."""

    name = "chainer_tb_run"
    trigger = staticmethod(every_iteration)

    def __init__(self, settings: dict[str, Any], note_training: Callable[[], None]) -> None:
        self._settings = settings
        self._note_training = note_training

    def initialize(self, trainer: Trainer) -> None:
        self._note_training()
        if self._settings["view"] and is_rank_zero(trainer):
            start_view(self._settings, [trainer.out])

    def __call__(self, trainer: Trainer) -> None:
        """`initialize` has done the work."""


def start_view(settings: dict[str, Any], folders: Sequence[Any]) -> None:
    """Starts TensorBoard, if `--view` asks for that and it has not started yet."""
    if not (settings["view"] and settings["is_rank_zero"]):
        return
    settings["view"] = False
    try:
        server = launch(folders, **settings["server"])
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
