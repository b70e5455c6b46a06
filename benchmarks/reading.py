"""`read` beside tbparse, `compare` and `watch`."""

from __future__ import annotations

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

import chainer_tb

import numpy as np
import psutil
import tbparse
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from measure import (
    Replay,
    command,
    growth,
    idle_trainer,
    in_turns,
    make_log,
    peak_megabytes,
    ratio,
    scratch,
    seconds,
    show,
    timed,
    write_log,
)


def run() -> None:
    _start_up()
    _against_tbparse("our", _write_ours, 100_000)
    _against_tbparse("tensorboardX's", _write_theirs, 50_000)
    with scratch() as folder:
        sound = chainer_tb.Audio(np.zeros(2_500_000, np.int16))
        with chainer_tb.Writer(folder) as writer:
            for step in range(200):
                writer.write({"loss": 0.5, "sound": sound}, step)
        size = sum(path.stat().st_size for path in folder.iterdir()) / 1e9
        memory = peak_megabytes(lambda: chainer_tb.read(folder))
        show(f"peak memory over {size:.1f} GB of sounds", memory, "MB", most=100)
    with scratch() as folder:
        for number in range(1000):
            write_log(folder / f"run_{number}" / "log", 100)
        for what in ("logs", "runs"):
            taken = seconds(lambda: command("compare", folder, "--by", "main/metric_0"), repeat=1)
            show(f"comparing 1,000 {what} of 100 entries", taken, "s")
            command("convert", folder)
        show("a core's time, to watch them while nothing happens", _idle_share(folder), "%")


def _start_up() -> None:
    """Whole processes, against one that only imports what every reader needs."""

    def python(*words: object) -> Callable[[], float]:
        return timed(subprocess.check_output, [sys.executable, *map(str, words)])

    with scratch() as folder:
        _write_ours(folder, 100)
        imports, version, compare = in_turns(
            python("-c", "import numpy, tensorboardX"),
            python("-m", "chainer_tb", "--version"),
            python("-m", "chainer_tb", "compare", folder, "--by", "epoch", "--direction", "max"),
            rounds=21,
        )
    show("chainer-tb --version", statistics.median(version), "s")
    show("chainer-tb compare of one small run", statistics.median(compare), "s")
    show("against importing NumPy and tensorboardX", ratio(compare, imports), "x")


def _idle_share(folder: Path) -> float:
    words = [sys.executable, "-m", "chainer_tb", "watch", str(folder)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout is not None and all(
                process.stdout.readline() for _ in range(1000)
            )
            time.sleep(5)
            before = sum(psutil.Process(process.pid).cpu_times()[:2])
            time.sleep(60)
            return float(sum(psutil.Process(process.pid).cpu_times()[:2]) - before) / 60 * 100
        finally:
            process.terminate()


def _against_tbparse(whose: str, write: Callable[[Path, int], None], size: int) -> None:
    with scratch() as folder:
        for count in size // 10, size:
            write(folder / str(count), count)
        long = seconds(lambda: chainer_tb.read(folder / str(size)))
        _, times = growth(lambda count: _user_time_to_read(folder / str(count)), size)
        short = folder / str(size // 10)
        theirs = timed(lambda: tbparse.SummaryReader(str(short)).scalars)
        faster = ratio(*in_turns(theirs, timed(chainer_tb.read, short), rounds=3))
    show(f"reading {size:,} entries of 20 keys from {whose} files", long, "s")
    show("against a tenth of them", times, "x", most=12)
    show("that tenth, faster than tbparse by", faster, "x")


def _user_time_to_read(folder: Path) -> float:
    """Leaves out page faults. A short run fits the heap and has none, and their cost varies."""
    start = resource.getrusage(resource.RUSAGE_SELF).ru_utime
    chainer_tb.read(folder)
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime - start


def _write_ours(folder: Path, count: int) -> None:
    log = Replay(make_log(count, keys=20), already=count)
    idle_trainer(folder, 0, log, chainer_tb.TensorboardReport()).run()


def _write_theirs(folder: Path, count: int) -> None:
    """The events of `add_scalar`, without its queue, which would take minutes."""
    folder.mkdir()
    writer = RecordWriter(str(folder / "events.out.tfevents.1.host"))
    for entry in make_log(count, keys=20):
        step = entry.pop("iteration")
        for tag, value in entry.items():
            event = Event(wall_time=time.time(), step=step)
            event.summary.value.add(tag=tag, simple_value=value)
            writer.write(event.SerializeToString())
    writer.close()
