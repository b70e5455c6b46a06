"""A Trainer that fails outside its loop, or exits inside it."""

import sys

from chainer_tb import ProfileReport, TensorboardReport, compare

import chainer
import pytest

from tests.support.events import steps, tree
from tests.support.training import at, load, make_trainer, throw, train


def broken(priority):
    start = chainer.training.make_extension(
        priority=priority, trigger=bool, initializer=lambda trainer: throw(KeyError("alpha"))
    )
    return start(lambda trainer: None)


def ending(out):
    (row,) = compare(out).to_dict("records")
    return row["status"], row["detail"].partition(";")[0]


@pytest.mark.parametrize("priority", [300, -300], ids=["before ours", "after ours"])
def test_an_extension_that_raises_in_initialize_fails_the_run(out, priority):
    culprit = broken(priority)
    trainer = make_trainer(out, 2, TensorboardReport(), ProfileReport(), culprit)
    with pytest.raises(KeyError, match="alpha"):
        trainer.run()
    assert ending(out) == ("failed", "KeyError: 'alpha'")
    assert steps(out / "tb", "chainer_tb/crash") == steps(out / "tb", "chainer_tb/config") == [0]
    assert trainer.get_extension("<lambda>") is culprit and "scope" not in vars(trainer.reporter)
    train(out, 2)
    assert ending(out) == ("finished", "")


def test_a_failed_start_keeps_the_old_points_and_fails_only_the_run_that_it_resumes(out):
    train(out, 4, snapshot=2)
    before = tree(out)
    with pytest.raises(KeyError):
        train(out, 6, TensorboardReport(), broken(300))
    assert tree(out) == before
    with pytest.raises(KeyError):
        load(make_trainer(out, 6, TensorboardReport(), broken(300)), 2).run()
    assert ending(out)[0] == "failed" and steps(out / "tb", "main/loss") == [1, 2, 3, 4]


@pytest.mark.parametrize(("code", "word"), [(0, "interrupted"), (2, "failed"), ("NaN", "failed")])
def test_an_exit_in_the_middle(out, code, word):
    with pytest.raises(SystemExit):
        train(out, 4, TensorboardReport(), at(2, lambda: sys.exit(code)))
    assert ending(out) == (word, f"SystemExit: {code}")
