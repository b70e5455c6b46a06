"""The file that says how a run ended."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from .._files import remove, replacing

#: The status from the start, so a killed run keeps it.
UNFINISHED = "unfinished"

_NAME = "status.chainer_tb.json"
_WORDS = (UNFINISHED, "finished", "failed", "interrupted")


def after(error: BaseException | None) -> str:
    """The status of a run that `error` ended."""
    if error is None:
        return "finished"
    return "failed" if isinstance(error, Exception) else "interrupted"


def read(folder: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        word: str = json.loads((folder / _NAME).read_bytes())["ended"]
        return word if word in _WORDS else None
    return None


def write(folder: Path, word: str) -> None:
    # Removed first: a full disk must not leave the old word, and ext4 flushes on a replacement.
    path = folder / _NAME
    remove(path)
    with contextlib.suppress(OSError), replacing(path, durable=False) as file:
        file.write(json.dumps({"ended": word}).encode())
