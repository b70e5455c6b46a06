"""The file that says when the points were written that a restart by step has replaced.

Points of other keys may stay on the charts from that time. `compare` must not rank by them.
"""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Mapping, NamedTuple

NAME = "restarts.chainer_tb.jsonl"


class Restart(NamedTuple):
    """One key went back to an earlier step."""

    #: The wall times of its first replaced point, and of the last event of the earlier starts.
    since: float
    until: float
    #: The step that it had reached. It is -1 for a loss that the earlier starts did not have.
    highest: int


def append(folder: Path, restarts: Mapping[str, Restart]) -> None:
    if restarts:
        with (folder / NAME).open("ab") as file:
            # The line end comes first, in case a full disk has cut the last line short.
            file.write(b"\n" + json.dumps(restarts).encode())


def read(folder: Path) -> dict[str, list[Restart]]:
    found: dict[str, list[Restart]] = {}
    with contextlib.suppress(OSError):
        for line in (folder / NAME).read_bytes().split(b"\n"):
            with contextlib.suppress(ValueError, TypeError, AttributeError):
                for key, (since, until, highest) in json.loads(line).items():
                    restart = Restart(float(since), float(until), int(highest))
                    found.setdefault(key, []).append(restart)
    return found
