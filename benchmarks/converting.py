"""chainer-tb convert, without the start of Python."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from measure import (
    command,
    growth,
    in_turns,
    peak_megabytes,
    ratio,
    scratch,
    seconds,
    show,
    timed,
    write_log,
)


def run() -> None:
    with scratch() as folder:
        logs = {count: folder / str(count) / "log" for count in (10_000, 100_000)}
        for count, log in logs.items():
            write_log(log, count)
        long, times = growth(lambda count: timed(_convert, logs[count], folder)(), 100_000)
        show("converting 100,000 entries of 10 keys", long, "s")
        show("against 10,000 entries", times, "x", most=12)
        loading = ratio(*in_turns(timed(_convert, log, folder), timed(_load, log), rounds=3))
        show("against json.load", loading, "x")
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
