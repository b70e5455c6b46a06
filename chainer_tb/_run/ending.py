"""How a run ended. The file is absent while it runs, and so also after a kill."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from .._files import remove, replacing

_NAME = "status.chainer_tb.json"
_ENDINGS = ("finished", "failed", "interrupted")


def record(folder: Path, error: BaseException | None) -> None:
    """`error` is what ended the run, if anything did."""
    stopped = error is not None and not isinstance(error, Exception)
    ending = "interrupted" if stopped else "finished" if error is None else "failed"
    with contextlib.suppress(OSError), replacing(folder / _NAME, durable=False) as file:
        file.write(json.dumps({"ended": ending}).encode())


def clear(folder: Path) -> None:
    remove(folder / _NAME)


def read(folder: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        ending: str = json.loads((folder / _NAME).read_bytes())["ended"]
        return ending if ending in _ENDINGS else None
    return None
