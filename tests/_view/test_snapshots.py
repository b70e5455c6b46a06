"""The `snapshot` column names a file only if it holds the model of those curves."""

import shutil
from pathlib import Path

import chainer_tb

import chainer
import pytest
from chainer.training import extensions

from tests.support.command import command, convert
from tests.support.training import CHAINER, each_iteration, load, make_trainer, needs, train

SCORE = "val/score"


def trainer_of(out, stop, best, *more, **options):
    score = each_iteration(lambda step: chainer.report({SCORE: -abs(step - best)}), 300)
    return make_trainer(out, stop, score, *more, **options)


def found(out):
    row = chainer_tb.compare(out, SCORE).iloc[0]
    return row["snapshot"] and Path(row["snapshot"]).relative_to(out).as_posix(), row["detail"]


def forget_the_list(out):
    """Leaves the run as an earlier release wrote it."""
    (out / "tb" / "snapshots.chainer_tb.jsonl").unlink()


@pytest.mark.parametrize("is_listed", [True, False])
def test_the_snapshot_of_the_best_step_or_else_the_nearest(out, is_listed):
    trainer = trainer_of(out, 12, 6, chainer_tb.TensorboardReport())
    name = "at_{.updater.epoch_detail}.ckpt"
    trainer.extend(extensions.snapshot(filename=name), trigger=(3, "iteration"))
    trainer.run()
    if not is_listed:
        forget_the_list(out)
    assert found(out) == ("at_1.5.ckpt", "")
    assert command("compare", out)[1].count(str(out / "at_1.5.ckpt")) == 1
    (out / "at_1.5.ckpt").unlink()
    (out / "at_0.75.ckpt").write_bytes(b"PK, but overwritten")
    assert found(out) == ("at_2.25.ckpt", "the snapshot is of step 9, not the best")
    moved = Path(shutil.move(str(out), str(out.with_name("moved"))))
    assert found(moved)[0] == "at_2.25.ckpt"


def test_a_model_that_is_saved_under_one_name_at_each_new_best(out):
    trainer = trainer_of(out, 12, 7, chainer_tb.TensorboardReport(), chainer_tb.ProfileReport())
    optimizer = trainer.updater.get_optimizer("main")
    best = chainer.training.triggers.MaxValueTrigger(SCORE, (1, "iteration"))
    trainer.extend(extensions.snapshot_object(optimizer, "optimizer"), trigger=(7, "iteration"))
    trainer.extend(extensions.snapshot_object(optimizer.target, "best"), name="best", trigger=best)
    trainer.run()
    assert found(out) == ("best", "") and trainer._extensions["best"].trigger is best


@pytest.mark.parametrize("is_listed", [True, False])
def test_snapshots_of_an_abandoned_branch_or_an_earlier_start_do_not_count(out, is_listed):
    trainer_of(out, 9, 0, chainer_tb.TensorboardReport(), snapshot=3).run()
    load(trainer_of(out, 9, 9, chainer_tb.TensorboardReport()), 3).run()
    assert chainer_tb.compare(out, SCORE)["best_step"][0] == 9
    if not is_listed:
        forget_the_list(out)
    assert found(out)[0] == "snapshot_iter_3"
    trainer_of(out, 9, 3, chainer_tb.TensorboardReport()).run()
    assert found(out) == ("", "")


@pytest.mark.parametrize("is_listed", [True, False])
def test_the_epoch_may_be_the_step(out, is_listed):
    trainer_of(out, 12, 8, chainer_tb.TensorboardReport(step="epoch"), log=4, snapshot=2).run()
    if not is_listed:
        forget_the_list(out)
    assert found(out) == ("snapshot_iter_8", "")


def test_a_plain_log_has_its_own_snapshots_and_no_others(out):
    trainer_of(out, 8, 5, snapshot=5).run()
    trainer_of(out, 8, 5, snapshot=4).run()
    assert found(out)[0] == "snapshot_iter_4"
    convert(out)
    assert found(out)[0] == "snapshot_iter_4"


@needs(CHAINER >= 7, "file names from a function")
def test_a_file_name_from_a_function_is_asked_for_once(out):
    names = iter("abc")
    trainer = trainer_of(out, 6, 4, chainer_tb.TensorboardReport())
    trainer.extend(extensions.snapshot(filename=lambda _: next(names)), trigger=(2, "iteration"))
    trainer.run()
    assert found(out) == ("b", "")


@needs(CHAINER >= 7, "snapshot conditions")
def test_a_snapshot_that_was_not_taken_is_not_listed(out):
    trainer = trainer_of(out, 6, 6, chainer_tb.TensorboardReport())
    model = trainer.updater.get_optimizer("main").target
    early = extensions.snapshot_object(model, "m", condition=lambda: trainer.updater.iteration < 3)
    trainer.extend(early, trigger=(1, "iteration"))
    trainer.run()
    assert found(out) == ("m", "the snapshot is of step 2, not the best")


def test_a_damaged_list_costs_only_its_damaged_lines(out):
    train(out, 4, snapshot=1)
    path = out / "tb" / "snapshots.chainer_tb.jsonl"
    path.write_bytes(b'[]\n\xff\n{"path": 1}\n' + path.read_bytes()[:-9])
    row = chainer_tb.compare(out).iloc[0]
    assert row["snapshot"] == str(out / f"snapshot_iter_{row['best_step']}")
