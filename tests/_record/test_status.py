"""What a loop's folder says about how it ended."""

import contextlib
import json
import threading

from chainer_tb import SummaryWriter, TensorboardReport, Text, Writer

import pytest

from tests.support.events import tree
from tests.support.training import at, in_child, sigkill, throw, train


def status(folder):
    return json.loads((folder / "status.chainer_tb.json").read_text())["ended"]


def loop(folder, ending, first=1, last=4):
    def run():
        with contextlib.suppress(KeyError, KeyboardInterrupt), Writer(folder) as writer:
            writer.write({"settings": Text("a")}, 0)
            for step in range(first, last + 1):
                writer.write({"loss": 1}, step)
            actions = {"failed": KeyError, "interrupted": KeyboardInterrupt}
            if ending == "unfinished":
                sigkill()
            elif ending in actions:
                raise actions[ending]

    in_child(run)
    assert status(folder) == ending


def test_a_writer_that_is_dropped_has_ended(out):
    Writer(out).write({"loss": 1}, 1)
    assert status(out) == "ended"
    before = tree(out)
    Writer(out, hparams={"never": "used"})
    assert tree(out) == before


@pytest.mark.parametrize("kind", [Writer, SummaryWriter])
@pytest.mark.parametrize(
    ("error", "ended"),
    [(KeyError, "failed"), (KeyboardInterrupt, "interrupted"), (StopIteration, "finished")],
)
def test_close_in_finally_tells_the_exception(out, kind, error, ended):
    writer = kind(out)
    with pytest.raises(error):
        try:
            writer.write({"x": 1}, 1) if kind is Writer else writer.add_scalar("x", 1, 1)
            raise error
        finally:
            writer.close()
    assert status(out) == ended


def test_an_exception_that_is_older_than_the_writer_is_not_its_failure(out):
    try:
        raise KeyError
    except KeyError:
        writer = Writer(out)
        writer.write({"x": 1}, 1)
        writer.close()
    assert status(out) == "finished"


@pytest.mark.parametrize("ending", ["finished", "failed", "interrupted", "unfinished"])
@pytest.mark.parametrize("last", [1, 9])
def test_a_script_that_adds_a_score_leaves_the_status(out, ending, last):
    loop(out, ending, last=last)
    for error in None, None, KeyError:
        with contextlib.suppress(KeyError), Writer(out) as writer:
            writer.write({"test/score": 1}, 1)
            assert status(out) == ending
            if error:
                raise error
        assert status(out) == ending


@pytest.mark.parametrize("iteration", [1, 3])
def test_a_score_does_not_mend_a_failed_trainer(out, iteration):
    with pytest.raises(KeyError):
        train(out, 9, TensorboardReport(), at(iteration, lambda: throw(KeyError)))
    with Writer(out / "tb") as writer:
        writer.write({"test/score": 1}, 1)
    assert status(out / "tb") == "failed"


def test_a_start_that_trains_gives_the_run_its_own_status(out):
    for first, ending in enumerate(["failed", "finished", "unfinished", "failed", "finished"], 1):
        loop(out, ending, first, first + 3)


def test_a_start_that_trains_under_new_keys_does_so_too(out):
    loop(out, "failed")
    with Writer(out) as writer:
        for step in range(1, 5):
            writer.write({"train/loss": 1}, step)
    assert status(out) == "finished"


def test_a_writer_left_open_in_a_notebook_does_not_hide_how_the_next_one_ended(out):
    left_open = Writer(out)
    left_open.write({"loss": 1}, 1)
    with pytest.raises(KeyError), Writer(out) as writer:
        writer.write({"loss": 1}, 1)
        raise KeyError
    assert status(out) == "failed"
    left_open.close()
    assert status(out) == "failed"


def test_the_run_is_unfinished_while_another_writer_trains(out):
    with Writer(out) as main:
        for step in range(1, 9):
            main.write({"loss": 1}, step)
        with Writer(out) as writer:
            writer.write({"val": 1}, 1)
        assert status(out) == "unfinished"
    assert status(out) == "finished"


def test_one_thread_that_fails_makes_the_run_fail(out):
    def work():
        with contextlib.suppress(KeyError), Writer(out) as writer:
            writer.write({"b": 1}, 1)
            raise KeyError

    with Writer(out) as main:
        main.write({"a": 1}, 1)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert status(out) == "failed"
