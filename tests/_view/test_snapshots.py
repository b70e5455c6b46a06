"""The `snapshot` column names a file only if it holds the model of those curves."""

import shutil
import time
from pathlib import Path

import chainer_tb

import chainer
import numpy as np
import pytest
from chainer.training import extensions

from tests.support.command import command, convert, write_log
from tests.support.training import CHAINER, at, each_iteration, load, make_trainer, needs, train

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
def test_the_snapshot_of_the_best_step_or_else_the_best_that_is_left(out, is_listed):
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


def scored(out, scores, every, *more):
    """A run that validates and logs at the steps 10, 20 and so on."""
    report = lambda step: step % 10 or chainer.report({SCORE: scores[step // 10 - 1]})  # noqa: E731
    validate = each_iteration(report, 300)
    make_trainer(out, 10 * len(scores), validate, *more, log=10, snapshot=every).run()


@pytest.mark.parametrize("has_report", [True, False])
@pytest.mark.parametrize(
    ("scores", "every", "step", "remark"),
    [
        ([1, 2, 3, 9, 4, 5], 30, 60, "the snapshot is of step 60, not the best"),
        ([1, 9, 9], 30, 30, ""),
        ([1, 9, 2, 7, 8, 3], 15, 45, "the snapshot is of step 45, which has no score"),
        ([9, 1, 5, 1, 2, np.inf], 30, 30, "the snapshot is of step 30, not the best"),
    ],
)
def test_the_best_scoring_snapshot_and_not_the_nearest(
    out, has_report, scores, every, step, remark
):
    scored(out, scores, every, *[chainer_tb.TensorboardReport()] * has_report)
    name, detail = found(out)
    assert name == f"snapshot_iter_{step}"
    assert [part for part in detail.split("; ") if "snapshot" in part] == [remark] * bool(remark)


@pytest.mark.parametrize("has_report", [True, False])
@pytest.mark.parametrize(
    ("log", "spoilt", "every", "name"), [(4, 9, 5, 5), (1, 8, 4, 4), (1, 2, 4, 0)]
)
def test_no_snapshot_from_after_a_divergence(out, has_report, log, spoilt, every, name):
    """In the second case, the step of the spoilt weights still has a finite loss."""
    trainer = trainer_of(
        out, 12, 8, *[chainer_tb.TensorboardReport()] * has_report, log=log, snapshot=every
    )
    weights = trainer.updater.get_optimizer("main").target.params
    trainer.extend(
        at(spoilt, lambda: [each.array.fill(np.nan) for each in weights()]), priority=400
    )
    with np.errstate(all="ignore"):
        trainer.run()
    assert found(out)[0] == (f"snapshot_iter_{name}" if name else "")


@pytest.mark.parametrize("is_listed", [True, False])
def test_steps_that_come_back_bring_their_snapshots_and_no_others(out, is_listed):
    report = chainer_tb.TensorboardReport
    trainer_of(out, 12, 9, report(), snapshot=2).run()
    load(trainer_of(out, 9, 9, report(), snapshot=9), 4).run()
    for resume in 12, 4, 12:
        load(trainer_of(out, resume + 1, 9, report()), resume).run()
    if not is_listed:
        forget_the_list(out)
    assert found(out) == ("snapshot_iter_8", "the snapshot is of step 8, not the best")


def save_slowly(path, target):
    time.sleep(0.03)
    chainer.serializers.save_npz(path, target)


@needs(CHAINER >= 6, "snapshot writers")
@pytest.mark.parametrize("kind", ["Simple", "Thread", "Process", "ThreadQueue", "ProcessQueue"])
@pytest.mark.parametrize("name", ["best.npz", lambda trainer: "best.npz"], ids=["text", "function"])
def test_a_writer_in_the_background_overwrites_one_file(out, kind, name):
    trainer = trainer_of(out, 6, 5, chainer_tb.TensorboardReport())
    writer = getattr(extensions.snapshot_writers, f"{kind}Writer")(save_slowly)
    before, model = vars(writer).get("_task"), trainer.updater.get_optimizer("main").target
    save = extensions.snapshot(target=model, filename=name, writer=writer)
    trainer.extend(save, trigger=chainer.training.triggers.MaxValueTrigger(SCORE, (1, "iteration")))
    trainer.run()
    assert found(out) == ("best.npz", "") and save.writer is writer
    assert "save" not in vars(writer) and vars(writer).get("_task") is before


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        (None, ("gen.npz", "saved with dis.npz")),
        (2, ("snapshot_iter_2", "saved with gen.npz, dis.npz")),
    ],
)
def test_both_models_of_a_gan_are_named(out, snapshot, expected):
    trainer = trainer_of(out, 2, 2, chainer_tb.TensorboardReport(), snapshot=snapshot)
    for name in "dis", "gen":
        save = extensions.snapshot_object(chainer.links.Linear(2, 2), f"{name}.npz")
        trainer.extend(save, trigger=(2, "iteration"))
    trainer.run()
    assert found(out) == expected


def test_chainerrls_agents(out):
    write_log(out / "scores.txt", "steps\tmean\tmedian\n10\t5\t1\n20\t2\t3\n")
    for name in "best", "20_finish":
        write_log(out / name / "model.npz", "")
    for _ in range(2):
        assert chainer_tb.compare(out)["snapshot"][0] == str(out / "best")
        assert chainer_tb.compare(out, "median", direction="max")["snapshot"][0].endswith("_finish")
        convert(out)
