"""What the end of a script, a thread or a worker says about the runs that it was training."""

import contextlib
import json
import os
import sys
import textwrap

from chainer_tb import SummaryWriter, Writer, compare

import pytest

from tests.support.children import python
from tests.support.training import caught

HEAD = """import atexit, chainer_tb, multiprocessing, os, signal, sys, threading, time
def start(name="a", key="loss"):
    writer = chainer_tb.Writer(name)
    for step in 1, 2, 3:
        writer.write({key: 1}, step)
    return writer
def epochs(name="a", count=3):
    for epoch in range(1, count + 1):
        with chainer_tb.Writer(name) as writer:
            writer.write({"loss": 1}, epoch)
def on_sigterm(handler):
    signal.signal(signal.SIGTERM, handler)
    os.kill(os.getpid(), signal.SIGTERM)
"""
KEY_ERROR = ("failed", "KeyError: 1")
ENDED, FINISHED = ("ended", ""), ("finished", "")
threads = pytest.mark.skipif(sys.version_info < (3, 8), reason="needs threading.excepthook")


def endings(folder, code):
    (folder / "script.py").write_text(HEAD + textwrap.dedent(code))
    said = python("script.py", cwd=folder, check=False).stderr
    assert "Exception ignored" not in said and "atexit" not in said
    saved = {p.parent.name: json.loads(p.read_text()) for p in folder.glob("**/status.*.json")}
    return {name: (each["ended"], each.get("error", "")) for name, each in saved.items()}


def some_slow(cases, quick):
    return [*cases[:quick], *(pytest.param(*c, marks=pytest.mark.slow) for c in cases[quick:])]


@pytest.mark.parametrize("place", ["w = start()\n{}", "def main():\n w = start()\n {}\nmain()"])
@pytest.mark.parametrize(
    ("last", "expected"),
    some_slow(
        [
            ("sys.exit('NaN')", ("failed", "SystemExit: NaN")),
            ("on_sigterm(lambda *_: sys.exit(143))", ("interrupted", "Signal: SIGTERM")),
            ("raise SystemExit(1)", ENDED),
            ("{}[1]", KEY_ERROR),
            ("exit(2)", ("failed", "SystemExit: 2")),
            ("sys.exit(0)", FINISHED),
            ("raise KeyboardInterrupt", ("interrupted", "KeyboardInterrupt")),
            ("on_sigterm(lambda number, frame: w.close())", ("interrupted", "Signal: SIGTERM")),
            ("h = lambda *_: w.close(); signal.signal(signal.SIGTERM, h); h()", FINISHED),
            ("atexit.register(w.close); sys.exit(3)", ("failed", "SystemExit: 3")),
            ("w.close(); sys.exit(1)", FINISHED),
            ("del w; {}[1]", ENDED),
        ],
        quick=3,
    ),
)
def test_a_writer_that_is_left_open(tmp_path, place, last, expected):
    assert endings(tmp_path, place.format(last)) == {"a": expected}


@pytest.mark.parametrize(
    ("code", "expected"),
    some_slow(
        [
            ("epochs(); {}[1]", {"a": KEY_ERROR}),
            ("epochs(); epochs('b'); {}[1]", {"a": FINISHED, "b": KEY_ERROR}),
            ("a = start(); b = start('b'); {}[1]", {"a": ENDED, "b": KEY_ERROR}),
            ("epochs()", {"a": FINISHED}),
            ("epochs()\nwith chainer_tb.Writer('a'): {}[1]", {"a": KEY_ERROR}),
            ("start().close(); start().close(); {}[1]", {"a": FINISHED}),
            ("start().close(); start(key='test/score').close(); {}[1]", {"a": FINISHED}),
            ("a = start(); b = start('b', 'score'); {}[1]", {"a": KEY_ERROR, "b": KEY_ERROR}),
            ("w = start()\ntry: sys.exit(1)\nexcept SystemExit: pass", {"a": FINISHED}),
            ("w = start()\ntry: sys.exit(1)\nexcept SystemExit: pass\nraise SystemExit",
             {"a": ENDED}),
            ("def main():\n global w\n w = start()\n return 1\nsys.exit(main())",
             {"a": ("failed", "SystemExit: 1")}),
            ("with start(): sys.exit(1)", {"a": ("failed", "SystemExit: 1")}),
            ("with start(): on_sigterm(lambda *_: sys.exit(1))",
             {"a": ("interrupted", "Signal: SIGTERM")}),
        ],
        quick=3,
    ),
)  # fmt: skip
def test_an_error_fails_only_the_runs_that_were_still_training(tmp_path, code, expected):
    assert endings(tmp_path, code) == expected


@pytest.mark.parametrize(
    "kind",
    [
        "multiprocessing.get_context('fork').Process",
        pytest.param("multiprocessing.get_context('spawn').Process", marks=pytest.mark.slow),
        pytest.param("threading.Thread", marks=threads),
    ],
)
def test_a_worker_fails_its_own_run(tmp_path, kind):
    code = f"""
    def raises():
        writer = start("raises")
        raise KeyError(1)
    def exits():
        writer = start("exits")
        sys.exit(3)
    def between():
        epochs("between")
        raise KeyError(1)
    def returns():
        global writer
        writer = start("returns")
    if __name__ == "__main__":
        main = start("main", "reward")
        for target in raises, exits, between, returns:
            worker = {kind}(target=target)
            worker.start()
            worker.join()
    """
    found = endings(tmp_path, code)
    assert {name: word for name, (word, _) in found.items()} == {
        **dict.fromkeys(["raises", "exits", "between"], "failed"),
        "returns": "ended",
        "main": "finished",
    }
    assert found["raises"] == KEY_ERROR or sys.version_info >= (3, 12, 4)


def test_a_trial_whose_exception_the_sweep_catches_has_not_finished(out):
    def trial():
        writer = SummaryWriter(out)
        writer.add_scalar("loss", 1, 1)
        raise MemoryError

    with contextlib.suppress(MemoryError):
        trial()
    assert list(compare(out)["status"]) == ["ended"]


def test_a_trial_that_fails_before_its_first_write_has_its_settings(out):
    for lr in 1, 2:
        with contextlib.suppress(KeyError), Writer(out / str(lr), hparams={"lr": lr}):
            raise KeyError
    assert compare(out)[["status", "lr"]].to_numpy().tolist() == [["failed", 1], ["failed", 2]]


@pytest.mark.parametrize("renamed", ["sweep", "sweep/a"])
@pytest.mark.parametrize("is_noticed_early", [False, True])
def test_a_folder_that_is_renamed_during_training(out, renamed, is_noticed_early):
    with caught(), Writer(out / "sweep" / "a") as writer:
        writer.write({"loss": 1}, 1)
        os.rename(out / renamed, out / "moved")
        if is_noticed_early:
            writer.flush()
        writer.write({"loss": 1}, 2)
    moved, kept = compare(out).sort_values("path").to_dict("records")
    assert (moved["status"], kept["status"], kept["last_step"]) == ("ended", "finished", 2)
    assert "renamed" in moved["detail"]
