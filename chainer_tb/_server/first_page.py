"""The page to open. TensorBoard's own begins with the first tags by name: the clocks."""

from __future__ import annotations

import json
import urllib.parse
from pathlib import Path
from typing import Sequence

from .._reading import metrics, points
from .._selection import Selection
from .._warnings import WarnOnce

#: For a run that has not begun. TensorBoard shows each once it is there.
_USUAL = ["main/loss", "validation/main/loss", "main/accuracy", "validation/main/accuracy"]
#: Older TensorBoards take no more.
_MAX_PINS = 10
_MAX_RUNS = 20
_MAX_BLOCKS = 16


def first_page(runs: Sequence[Sequence[Path]]) -> str:
    """What follows the URL. It looks only at the start of some runs, to be quick."""
    tags: set[str] = set()
    for files in runs[:: len(runs) // _MAX_RUNS + 1]:
        silent = WarnOnce(lambda message: None)
        tags.update(points.of_files(files, Selection([]), silent, _MAX_BLOCKS).all_tags)
    pinned = metrics.leading(tags, _MAX_PINS) or _USUAL
    cards = json.dumps([{"plugin": "scalars", "tag": tag} for tag in pinned], separators=(",", ":"))
    return f"?smoothing=0&pinnedCards={urllib.parse.quote(cards)}#timeseries"
