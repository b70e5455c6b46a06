"""Points that stay on the charts from before a retraining never rank the new model."""

import random

import chainer_tb
from chainer_tb._base.warnings import WarnOnce
from chainer_tb._view.reading.sweep import Sweep

import chainer
import pytest
import tensorboardX

from tests.support.events import steps
from tests.support.training import caught, seeds

OLD, NEW = 0.875, 0.5


@pytest.fixture(params=["ours", "theirs"])
def start(request, out):
    """Opens a writer, which takes (key, value, step) and is then closed."""

    def write(*points):
        number = len(list(out.glob("*")))  # Theirs would overwrite a file of the same second.
        kind = chainer_tb if request.param == "ours" else tensorboardX
        with kind.SummaryWriter(str(out), filename_suffix=f".{number}") as writer:
            for point in points:
                writer.add_scalar(*point)

    return write


def curves(steps, **values):
    return [(key, value, step) for step in steps for key, value in values.items()]


def best(out, *by):
    return chainer_tb.compare(out, *by).iloc[0]


@pytest.mark.parametrize("loss", ["loss", "train_loss"])
@pytest.mark.parametrize("new_steps", [range(1, 21), range(1, 5), range(10, 50, 10)])
def test_a_renamed_score(out, start, loss, new_steps):
    start(*curves(range(1, 21), val_acc=OLD, loss=1))
    start(*curves(new_steps, val_accuracy=NEW, **{loss: 1}))
    assert best(out)["best"] == NEW and len(steps(out, "val_acc")) == 20
    with pytest.raises(ValueError, match="No run has 'val_acc'"):
        best(out, "val_acc")


@pytest.mark.parametrize("first", [1, 11])
@pytest.mark.parametrize("old_step", [0, 20])
def test_an_old_test_score_beside_a_dropped_loss(out, start, first, old_step):
    start(*curves(range(1, 21), loss=1, aux_loss=float("nan")), ("test_acc", OLD, old_step))
    start(*curves(range(first, 41), loss=1), ("test_acc", NEW, 40))
    row = best(out)
    assert (row["best"], row["best_step"]) == (NEW, 40) and "before a retraining" in row["detail"]


def test_a_retraining_of_the_same_length_with_a_later_test(out, start):
    start(*curves(range(1, 21), loss=1, aux_loss=1), ("test_acc", OLD, 0))
    start(*curves(range(1, 21), loss=1), ("test_acc", NEW, 20))
    assert best(out)["best"] == NEW


def test_scores_up_to_the_resume_and_from_before_its_first_update_count(out, start):
    start(*curves(range(1, 9), loss=1, val_acc=0.75), *curves(range(9, 21), loss=1, val_acc=OLD))
    start(("val_f1", 0.625, 8), *curves(range(9, 15), loss=1, val_f1=NEW))
    assert (best(out, "val_acc")["best"], best(out, "val_f1")["best"]) == (0.75, 0.625)


def test_a_batch_index_is_no_retraining(out, start):
    for epoch, score in enumerate([NEW, OLD, NEW], 1):
        start(*curves(range(1, 9), loss=1), ("val_acc", score, epoch))
    assert best(out)["best"] == OLD


@pytest.mark.parametrize(
    "later",
    [
        curves(range(1, 99), test_loss=1),
        curves(range(1, 99), probe_loss=1),
        [("train_loss", 1, 1)],
        curves(range(21, 40), train_loss=1),
    ],
    ids=["an evaluation", "another loss", "one value", "a resume under a new name"],
)
def test_nor_is_a_later_script_that_runs_twice(out, start, later):
    start(*curves(range(1, 21), loss=1, val_acc=OLD))
    start(*later)
    start(*later)
    assert best(out, "val_acc")["best"] == OLD


def test_nor_is_a_history_that_is_written_at_the_end(out, start):
    start(*curves(range(1, 5), loss=1, val_acc=OLD))
    start(*curves(range(5, 21), loss=1, val_acc=NEW), *curves(range(1, 4), epoch_loss=1))
    assert best(out)["best"] == OLD


def test_a_snapshot_makes_the_old_points_count_again(out):
    with chainer_tb.Writer(out) as writer:
        for step in range(1, 9):
            writer.write({"loss": 1, "val_acc": OLD}, step)
        chainer.serializers.save_npz(str(out / "writer.npz"), writer)
    with chainer_tb.Writer(out) as writer:
        writer.write({"loss": 2}, 1)
    assert chainer_tb.compare(out).attrs["by"] == "loss"
    with chainer_tb.Writer(out) as writer:
        chainer.serializers.load_npz(str(out / "writer.npz"), writer)
    assert best(out)["best"] == OLD


@pytest.mark.parametrize("seed", seeds(10, 200))
def test_the_winners_value_was_earned_by_the_settings_in_its_row(out, seed):
    """Each training has a lower score than the last. A sweep that follows agrees with a new one."""
    draw, followed = random.Random(seed), Sweep([out], WarnOnce())
    with chainer_tb.Writer(out / "other", hparams={"score": 0}) as writer:
        writer.write({"loss": 1}, 1)
    names = ["val/acc", "val/accuracy", "test/accuracy"]
    for score, length in zip((4, 3, 2, 1), draw.sample(range(4, 30), 4)):
        keys = [
            draw.choice(["loss", "train/loss"]),
            *draw.sample(["aux/loss", "lr"], draw.randint(0, 2)),
        ]
        name, every = draw.choice(names), draw.choice([1, 2, length])
        with chainer_tb.Writer(out / "a", hparams={"score": score}) as writer:
            for step in range(1, length + 1):
                writer.write(dict.fromkeys(keys, 1), step)
                if step % every == 0:
                    writer.write({name: score}, step)
                if draw.random() < 0.2:
                    followed.refresh()
        followed.refresh()
        with caught():
            row = best(out, names)
        assert row["best"] == row["score"] == followed.table(names).rows[0].best == score
