"""Lets ``wandb.init(sync_tensorboard=True)`` find our folder."""

from __future__ import annotations

import sys
from pathlib import Path

from .._base.warnings import WarnOnce


def announce(folder: Path, warn: WarnOnce) -> None:
    """Does nothing unless the user has imported W&B and turned its TensorBoard sync on.

    W&B learns of folders by patching the writers that it knows. It has no public call for
    another writer, so this makes the call that those patches make.
    """
    wandb = sys.modules.get("wandb")
    run = getattr(wandb, "run", None)
    try:
        if run is not None and getattr(wandb, "patched", {}).get("tensorboard"):
            run._tensorboard_callback(str(folder), root_logdir=str(folder))
    except Exception as error:
        warn("wandb", f"W&B cannot be told to sync {folder}: {error!r}. Use ForwardLog instead.")
