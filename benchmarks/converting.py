"""chainer-tb convert, without the start of Python."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from measure import command, peak_megabytes, scratch, seconds, show, write_log


def run() -> None:
    with scratch() as folder:
        times = {}
        for count in (10_000, 100_000):
            log = folder / str(count) / "log"
            write_log(log, count)
            times[count] = seconds(lambda: _convert(log, fresh_in=folder))  # noqa: B023
        loading = seconds(lambda: _load(log))
        show("converting 100,000 entries of 10 keys", times[100_000], "s")
        show("against json.load", times[100_000] / loading, "x", most=3)
        show("against 10,000 entries", times[100_000] / times[10_000], "x", most=12)
        memory = peak_megabytes(lambda: _convert(log, fresh_in=folder))
        show(f"its peak memory, for a file of {log.stat().st_size / 1e6:.0f} MB", memory, "MB")
        show("the peak memory of json.load", peak_megabytes(lambda: _load(log)), "MB")
    with scratch() as folder:
        for number in range(1000):
            write_log(folder / f"run_{number}" / "log", 100)
        show(
            "a tree of 1,000 runs of 100 entries", seconds(lambda: _convert(folder), repeat=1), "s"
        )
        show("the same tree again, unchanged", seconds(lambda: _convert(folder), repeat=1), "s")


def _load(path: Path) -> None:
    with path.open() as file:
        json.load(file)


def _convert(path: Path, fresh_in: Path | None = None) -> None:
    out = [] if fresh_in is None else ["--out", tempfile.mkdtemp(dir=fresh_in)]
    command("convert", path, *out)
