"""The columns `status` and `detail`."""

import contextlib
import json
import os
import shutil
import time

import chainer_tb

import pytest

from tests.support.children import python
from tests.support.command import write_log
from tests.support.events import steps, tree
from tests.support.training import (
    TrialPruned,
    age,
    at,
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


def spin():
    while True:
        pass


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
        (spin, 7300, "stalled after step 3: no write for 2 h, the process is busy"),
    ],
)
def test_a_long_silence_is_a_stall_unless_the_run_is_at_work(out, wait, silence, detail):
    with stuck(out, wait):
        age(out, silence)
        assert said(out) == (detail.split()[0], detail)


@pytest.mark.parametrize(
    ("times", "word"),
    [([1801, 1800], "unfinished"), ([7301, 7300], "silent"), ([9300, 7300], "unfinished")],
)
def test_a_run_that_cannot_be_seen_is_silent_long_after_its_usual_gap(out, times, word):
    with chainer_tb.SummaryWriter(out) as writer:
        for step, ago in enumerate(times):
            writer.add_scalar("loss", 1, step, walltime=time.time() - ago)
        copy = shutil.copytree(out, out.with_name("copy"))
    assert said(copy) == (
        word,
        "last write 30 min ago" if times[1] < 7200 else "last write 2 h ago",
    )


def test_a_silence_like_the_runs_earlier_ones_is_no_stall(out):
    def loop(ready):
        writer = chainer_tb.SummaryWriter(out)
        for step, ago in enumerate([1500, 1499, 611, 610]):
            writer.add_scalar("loss", 1, step, walltime=time.time() - ago)
        ready()
        time.sleep(600)

    with forked(loop):
        age(out, 610)
        assert said(out)[1] == "running at step 3"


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
    with chainer_tb.Writer(out) as writer:
        for key, values in curves.items():
            for step, value in enumerate(values, 1):
                writer.write({key: value}, step)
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
