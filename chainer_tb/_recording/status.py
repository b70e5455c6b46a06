"""How a run ended. A kill leaves it as it is while it runs: unfinished."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from .._files import remove, replacing

_NAME = "status.chainer_tb.json"
_ENDINGS = ("unfinished", "finished", "failed", "interrupted")


def begin(folder: Path) -> None:
    """Removing the file would not do, because a copy that rsync updates would keep the old one."""
    _write(folder, "unfinished")


def record(folder: Path, error: BaseException | None) -> None:
    """`error` is what ended the run, if anything did."""
    stopped = error is not None and not isinstance(error, Exception)
    _write(folder, "interrupted" if stopped else "finished" if error is None else "failed")


def read(folder: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        ending: str = json.loads((folder / _NAME).read_bytes())["ended"]
        return ending if ending in _ENDINGS else None
    return None


def _write(folder: Path, ending: str) -> None:
    # A full disk must not leave the earlier word. And ext4 flushes a file that replaces another.
    remove(folder / _NAME)
    with contextlib.suppress(OSError), replacing(folder / _NAME, durable=False) as file:
        file.write(json.dumps({"ended": ending}).encode())
