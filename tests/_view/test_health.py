"""The columns `status` and `detail`."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import chainer_tb
from chainer_tb._base import processes
from chainer_tb._record import status

import psutil
import pytest

from tests.support.board import Board, eventually
from tests.support.children import python
from tests.support.command import write_log
from tests.support.events import steps, tree
from tests.support.training import (
    TrialPruned,
    age,
    at,
    clock_moved,
    forked,
    in_child,
    make_trainer,
    sigkill,
    throw,
    train,
)

NAN, INF = float("nan"), float("inf")


def said(path):
    row = chainer_tb.compare(path).iloc[0]
    return row["status"], row["detail"]


def edit_process(folder, **changes):
    path = folder / "status.chainer_tb.json"
    saved = json.loads(path.read_text())
    saved["process"].update(changes)
    path.write_text(json.dumps(saved))


def write_curves(out, curves):
    with chainer_tb.Writer(out) as writer:
        for key, values in curves.items():
            for step, value in enumerate(values, 1):
                writer.write({key: value}, step)


def spin():
    while True:
        pass


def spin_in_a_child():
    """It ends with its parent."""
    parent = os.getpid()
    if not os.fork():
        while os.getppid() == parent:
            pass
        os._exit(0)
    time.sleep(600)


def stuck(out, wait):
    """A run in another process that has stopped writing after step 3."""
    return forked(
        lambda ready: train(
            out, 9, chainer_tb.TensorboardReport(), at(3, lambda: (ready(), wait()))
        )
    )


def test_running_and_killed_are_seen_and_a_copy_gets_neither(out):
    with stuck(out, lambda: time.sleep(600)) as child:
        before = tree(out)
        assert said(out) == ("running", "running at step 3") and tree(out) == before
        copy = shutil.copytree(out, out.with_name("copy"))
        linked = shutil.copytree(out, out.with_name("linked"), copy_function=os.link)
        os.kill(child, 9)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # It is a zombie now.
        assert said(out) == ("killed", "killed after step 3")
    assert said(out) == ("killed", "killed after step 3")
    assert said(copy)[1].startswith("last write ") and said(linked)[1].startswith("last write ")
    edit_process(out / "tb", id=os.getppid(), started=0, after_boot=-9)  # The id is used again.
    assert said(out)[1] == "killed after step 3"
    edit_process(out / "tb", host=["another"])
    assert said(out)[1].startswith("last write ")


@pytest.mark.parametrize(
    ("wait", "silence", "detail"),
    [
        (lambda: time.sleep(600), 30, "running at step 3"),
        (
            lambda: time.sleep(600),
            610,
            "stalled after step 3: no write for 10 min, the process is idle",
        ),
        (spin, 610, "running at step 3, no write for 10 min"),
        (spin_in_a_child, 610, "running at step 3, no write for 10 min"),
        (spin, 7300, "stalled after step 3: no write for 2 h, the process is busy"),
    ],
)
def test_a_long_silence_is_a_stall_unless_the_run_is_at_work(out, wait, silence, detail):
    with stuck(out, wait), clock_moved(silence):
        assert said(out) == (detail.split()[0], detail)


@pytest.mark.parametrize(
    ("times", "word"),
    [([1801, 1800], "unfinished"), ([7301, 7300], "silent"), ([9300, 7300], "unfinished")],
)
def test_a_run_that_cannot_be_seen_is_silent_long_after_its_usual_gap(out, times, word):
    with chainer_tb.SummaryWriter(out) as writer:
        for step, ago in enumerate(times):
            with clock_moved(-ago):
                writer.add_scalar("loss", 1, step)
        copy = shutil.copytree(out, out.with_name("copy"))
    assert said(copy) == (
        word,
        "last write 30 min ago" if times[1] < 7200 else "last write 2 h ago",
    )


def test_a_silence_like_the_runs_earlier_ones_is_no_stall(out):
    def loop(ready):
        writer = chainer_tb.SummaryWriter(out)
        for step, ago in enumerate([1500, 1499, 611, 610]):
            with clock_moved(-ago):
                writer.add_scalar("loss", 1, step)
        ready()
        time.sleep(600)

    with forked(loop):
        age(out, 610)
        assert said(out)[1] == "running at step 3"


def test_a_file_server_with_a_late_clock_makes_no_stall(out):
    with stuck(out, lambda: time.sleep(600)):
        age(out, 7300)
        assert said(out) == ("running", "running at step 3")


def test_a_run_that_has_just_resumed_elsewhere_is_not_silent(out):
    with clock_moved(-9000), chainer_tb.Writer(out / "tb") as writer:
        writer.write({"loss": 1}, 1)
    status.Unfinished(out / "tb").close()
    edit_process(out / "tb", host=["another"])
    assert said(out)[0] == "unfinished"


def test_one_night_asleep_does_not_hide_the_next_stall_and_a_stop_shows_at_once(out):
    def loop(ready):
        writer = chainer_tb.Writer(out)
        for step, hours in enumerate([-8, -8, 0]):
            with clock_moved(3600 * hours):
                writer.write({"loss": 1}, step)
        ready()
        time.sleep(600)

    with forked(loop) as child:
        with clock_moved(22 * 3600):
            assert said(out)[0] == "stalled"
        assert said(out)[0] == "running"
        os.kill(child, signal.SIGSTOP)
        os.waitid(os.P_PID, child, os.WSTOPPED)
        assert said(out)[0] == "stalled" and said(out)[1].endswith("the process is stopped")


@pytest.mark.slow
def test_a_board_in_the_training_process_is_not_its_work(out):
    def ask_the_board():
        with contextlib.suppress(OSError):
            while True:
                Board(url).get("plugin/runs/table")

    with chainer_tb.Writer(out) as writer, chainer_tb.launch(out, port=0) as server:
        writer.write({"loss": 1}, 1)
        url = server.url
        board = psutil.Process(server._process._process.pid)
        asker = threading.Thread(target=ask_the_board)
        asker.start()
        eventually(lambda: sum(board.cpu_times()[:2]) > 1)
        this = psutil.Process()
        others = [each for each in this.children() if each != board]
        expected = sum(this.cpu_times()[:4]) + sum(map(processes.seconds_used, others))
        assert processes.seconds_used(this) == pytest.approx(expected, abs=0.5)
    asker.join()


@pytest.mark.slow
@pytest.mark.parametrize("level", [1, 2])
def test_a_colleagues_run_under_hidepid(level):
    look = (
        "import chainer_tb, os, sys, time\n"
        "say = lambda: print(chainer_tb.compare(sys.argv[1]).iloc[0]['status'])\n"
        "say(); os.setgroups([]); os.setgid(65534); os.setuid(65534); say()\n"
        "now = time.time; time.time = lambda: now() + 7300; say()"
    )
    mount = [
        "unshare",
        "-m",
        "sh",
        "-c",
        f'mount -t proc -o hidepid={level} proc /proc && "$@"',
        "-",
    ]
    if os.geteuid() or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount /proc")

    def seen():
        command = [*mount, sys.executable, "-c", look, folder]
        return subprocess.check_output(command, text=True).split()

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        with stuck(Path(folder), lambda: time.sleep(600)):
            assert seen() == ["running", "running", "silent"]
        assert seen() == ["killed"] * 3


@pytest.mark.parametrize(
    ("curves", "detail"),
    [
        ({"loss": [2.3, 40, 8e24]}, "loss blew up, from 2.3 at step 1 to 8e+24"),
        ({"val/loss": [1, 1e9], "loss": [3, 1e6]}, "loss blew up, from 3 at step 1 to 1e+06"),
        ({"loss": [-5, 1e12], "accuracy": [1, 1]}, "loss blew up, from -5 at step 1 to 1e+12"),
        ({"loss": [2.3, 8e24, 2.1]}, ""),
        ({"loss": [1e-9, 0.5]}, ""),
        ({"loss": [9e12, 4e12]}, ""),
        ({"loss": [1, 1], "loss/kl": [0, 1e6], "examples": [1, 1e9]}, ""),
    ],
)
def test_a_loss_that_ends_huge_has_blown_up(out, curves, detail):
    write_curves(out, curves)
    assert said(out) == ("finished", detail)


@pytest.mark.parametrize(
    ("curves", "detail"),
    [
        ({"loss": [1, INF, NAN]}, "diverged at step 2: loss is inf"),
        ({"main/loss": [NAN], "main/accuracy": [0.1]}, "diverged at step 1: main/loss is nan"),
        ({"loss": [1, 1], "val/loss": [1, NAN]}, "diverged at step 2: val/loss is nan"),
        ({"val_perplexity": [9, INF]}, "diverged at step 2: val_perplexity is inf"),
        ({"loss": [1, NAN, 1]}, ""),
        ({"loss": [1, 1], "loss/rare": [1, NAN], "val/ap": [1, NAN]}, ""),
        ({"loss": [1, 1], "val/loss": [NAN, NAN]}, ""),
        ({"reward": [1], "average_loss": [NAN]}, ""),
    ],
)
def test_a_run_that_ends_in_nan_has_diverged(out, curves, detail):
    write_curves(out, curves)
    assert said(out) == ("diverged" if detail else "finished", detail)


def test_a_failure_names_its_exception_also_in_an_earlier_releases_folder(out):
    with pytest.raises(ValueError):
        train(out, 9, chainer_tb.TensorboardReport(), at(3, lambda: throw(ValueError("a < b"))))
    assert said(out) == ("failed", "ValueError: a < b")
    write_log(out / "tb" / "status.chainer_tb.json", '{"ended": "failed"}')
    assert said(out) == ("failed", "ValueError: a < b")


def test_pruning_is_no_crash(out):
    with pytest.raises(TrialPruned):
        train(out, 9, chainer_tb.TensorboardReport(), at(3, lambda: throw(TrialPruned())))
    assert said(out) == ("pruned", "pruned after step 3")
    assert not steps(out / "tb", "chainer_tb/crash")


def test_a_run_that_ends_before_its_first_entry_has_its_row(out):
    train(out / "sound", 2)
    with contextlib.suppress(KeyError):
        train(out / "trainer", 9, hook=lambda *_: throw(KeyError("x")))
    with contextlib.suppress(KeyError), chainer_tb.Writer(out / "loop"):
        raise KeyError("y")
    assert in_child(
        lambda: make_trainer(
            out / "killed", 9, chainer_tb.TensorboardReport(), hook=lambda *_: sigkill()
        ).run()
    )
    table = chainer_tb.compare(out)
    assert table[["run", "status", "detail"]].to_numpy().tolist() == [
        ["sound", "finished", ""],
        ["killed", "killed", "killed before its first entry"],
        ["loop", "failed", "KeyError: 'y'"],
        ["trainer", "failed", "KeyError: 'x'"],
    ]
    assert said(out / "loop") == ("failed", "KeyError: 'y'")


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "w = chainer_tb.Writer(out); 1 / 0",
        "t = make_trainer(out, 9, chainer_tb.TensorboardReport())\n"
        "make = chainer.training.make_extension(priority=-99, initializer=lambda t: 1 / 0)\n"
        "t.extend(make(lambda t: 0))\n"
        "t.run()",
    ],
)
def test_so_does_one_that_an_uncaught_exception_ends(out, code):
    python("-c", f"from tests.support.training import *\nout = {str(out)!r}\n{code}", check=False)
    assert said(out) == ("failed", "ZeroDivisionError: division by zero")
