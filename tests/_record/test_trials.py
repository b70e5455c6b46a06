"""add_hparams gives a row for each trial."""

import contextlib
import json
import re
from pathlib import Path

from chainer_tb import SummaryWriter, Writer, compare

import pytest

from tests.support.board import eventually, serve
from tests.support.command import write_log
from tests.support.events import charts, scalars, values
from tests.support.training import caught, disk_limit

TRIALS = [(0.5, 0.75), (0.25, 0.5), (0.25, 0.375), (0.125, 0.25)]


def table(out):
    found = compare(out)
    return list(zip(found["lr"], found["best"]))


def search(out, trials):
    with SummaryWriter(out) as writer:
        for lr, accuracy in trials:
            writer.add_hparams({"lr": lr, "net": "mlp"}, {"accuracy": accuracy})


def test_each_trial_is_a_row_in_compare_and_on_the_board(out, loader):
    search(out / "tb", TRIALS)
    assert table(out) == TRIALS
    with serve(out, loader) as board:
        rates = lambda: {run: row["hparams"]["lr"] for run, row in board.hparams().items()}  # noqa: E731
        eventually(rates, {"tb": 0.5, "tb/trial-2": 0.25, "tb/trial-3": 0.25, "tb/trial-4": 0.125})


@pytest.mark.parametrize("size", [1, 2])
def test_a_search_that_goes_on_with_another_writer_loses_no_trial(out, size):
    for start in range(0, 4, size):
        search(out, TRIALS[start : start + size])
    assert table(out) == TRIALS


def test_calls_that_add_to_a_trial_stay_in_its_row(out):
    with SummaryWriter(out) as writer:
        for lr in 1, 2:
            for epoch in 1, 2:
                writer.add_hparams({"lr": lr}, {"accuracy": lr * epoch}, global_step=epoch)
            writer.add_hparams({"seed": lr}, {"seconds": 5})
    assert table(out) == [(2, 4), (1, 2)] and list(compare(out)["seed"]) == [2, 1]


def test_a_later_script_adds_to_the_hyperparameters(out):
    with Writer(out, hparams={"lr": 0.5, "split": "dev"}) as writer:
        writer.write({"loss": 1}, 1)
    with SummaryWriter(out) as writer:
        writer.add_hparams({"split": "test", "beam": 4}, {"score": 1})
    hparams = json.loads((out / "config.json").read_text())["hparams"]
    assert hparams == {"lr": 0.5, "split": "test", "beam": 4} and len(compare(out)) == 1


def test_a_loop_that_is_run_again_with_the_same_values_stays_one_run(out):
    for top in 1, 2:
        with SummaryWriter(out) as writer:
            for step in 1, 2:
                writer.add_scalar("loss", top, step)
            writer.add_hparams({"lr": 1}, {"accuracy": top})
    assert scalars(out) == {"loss": [(1, 2), (2, 2)], "accuracy": [(0, 2)]}
    assert not list(out.glob("trial*"))


def by_rate(out):
    """Each row's status, and the values of its tags."""
    rows = compare(out, "val/accuracy").to_dict("records")
    curves = ((row, scalars(Path(row["path"]))) for row in rows)
    return {
        row["lr"]: (row["status"], {tag: [v for _, v in points] for tag, points in each.items()})
        for row, each in curves
        if row["lr"] == row["lr"]
    }


@pytest.mark.parametrize("shared", [True, False], ids=["one writer", "a writer each"])
@pytest.mark.parametrize("call", ["after", "before", "both", "each epoch", "after, with no metric"])
@pytest.mark.parametrize("axis", ["from 0", "from 1", "automatic", "going on"])
def test_a_trials_curves_go_with_its_hyperparameters(out, shared, call, axis):
    if axis == "going on" and not shared:
        pytest.skip("a new writer whose steps go on is a resume")
    writer, expected = SummaryWriter(out), {}
    for lr in 1, 2, 3:
        if call in ("before", "both"):
            writer.add_hparams({"lr": lr}, {"score": 0})
        for epoch in 1, 2, 3:
            step = {"from 0": epoch - 1, "from 1": epoch, "going on": 3 * lr + epoch}.get(axis)
            with caught():
                writer.add_scalar("val/accuracy", 10 * lr + epoch, step)
            if call == "each epoch" and (epoch > 1 or axis in ("from 1", "going on")):
                writer.add_hparams({"lr": lr}, {}, global_step=epoch)
        expected[lr] = {"val/accuracy": [10 * lr + epoch for epoch in (1, 2, 3)]}
        if call in ("after", "both"):
            writer.add_hparams({"lr": lr}, {"score": lr})
            expected[lr]["score"] = [lr]
        elif call == "after, with no metric":
            writer.add_hparams({"lr": lr}, {})
        if not shared:
            writer.close()
            writer = SummaryWriter(out)
    writer.close()
    assert {lr: curves for lr, (_, curves) in by_rate(out).items()} == expected
    assert len(compare(out)) == 3


@pytest.mark.parametrize("shared", [True, False], ids=["one writer", "a writer each"])
def test_values_of_every_kind_follow_their_trial(out, shared):
    writer = SummaryWriter(out)
    for lr in 1, 2:
        writer.add_text("config", f"rate {lr}", 0)
        writer.add_embedding([[lr, lr]], tag=f"z{lr}", global_step=0)
        for step in 1, 2:
            writer.add_scalars("val", {"accuracy": lr}, step)
        writer.add_hparams({"lr": lr}, {"score": lr})
        writer = writer if shared else SummaryWriter(out)
    writer.close()
    for lr, folder in (1, out), (2, out / "trial-2"):
        assert [v.tensor.string_val[0] for _, v in values(folder, "config")] == [b"rate %d" % lr]
        listed = (folder / "projector_config.pbtxt").read_text()
        (path,) = re.findall('tensor_path: "(.*)"', listed)
        assert float((folder / path).read_text().split()[0]) == lr and "val" in charts(folder)
    assert [status for status, _ in by_rate(out).values()] == ["finished"] * 2


@pytest.mark.parametrize("is_first", [True, False])
def test_a_trial_that_crashes_fails_alone_and_is_resumed_in_its_own_run(out, is_first):
    def trial(lr, steps, **more):
        with contextlib.suppress(KeyError), SummaryWriter(out) as writer:
            if is_first:
                writer.add_hparams({"lr": lr, **more}, {})
            for step in steps:
                writer.add_scalar("val/accuracy", lr, step)
            if steps[-1] < 4:
                raise KeyError
            writer.add_hparams({"lr": lr, **more}, {"score": lr})

    trial(1, [1, 2, 3, 4], resume="")
    trial(2, [1, 2, 3], resume="")
    assert list(compare(out, "val/accuracy")["status"]) == ["failed", "finished"]
    trial(2, [3, 4], resume="weights")
    assert by_rate(out) == {
        lr: ("finished", {"val/accuracy": [lr] * 4, "score": [lr]}) for lr in (1, 2)
    }


@pytest.mark.parametrize("is_first", [True, False])
def test_named_trials_keep_their_curves(out, is_first):
    with SummaryWriter(out) as writer:
        for lr in 1, 2, 3:
            if is_first:
                writer.add_hparams({"lr": lr}, {}, name=f"rate {lr}")
            for step in 1, 2:
                writer.add_scalar("val/accuracy", lr, step)
            if not is_first:
                writer.add_hparams({"lr": lr}, {"score": lr}, name=f"rate {lr}")
    rows = compare(out, "val/accuracy").dropna(subset=["best"])
    assert list(rows["lr"]) == list(rows["best"]) == [3, 2, 1] and not list(out.glob("trial-*"))


@pytest.mark.parametrize("shared", [True, False], ids=["one writer", "a writer each"])
@pytest.mark.parametrize("step", [None, 0])
def test_trials_of_one_point_each(out, shared, step):
    writer = SummaryWriter(out)
    for lr in 1, 2, 3:
        writer.add_scalar("val/accuracy", lr, step)
        writer.add_hparams({"lr": lr}, {"score": lr})
        writer = writer if shared else SummaryWriter(out)
    curves = {lr: ("finished", {"val/accuracy": [lr], "score": [lr]}) for lr in (1, 2, 3)}
    assert by_rate(out) == curves


@pytest.mark.parametrize(
    ("placeholder", "step"), [(0, None), (0, 0), (-1, None), (0.001, None), (float("nan"), None)]
)
@pytest.mark.parametrize("shared", [True, False], ids=["one writer", "two writers"])
def test_a_placeholder_gives_way_to_measured_values(out, placeholder, step, shared):
    writer = SummaryWriter(out)
    writer.add_hparams({"lr": 1}, {"val_loss": placeholder}, global_step=step)
    if not shared:
        writer.close()
        writer = SummaryWriter(out)
    with writer:
        writer.add_scalar("val_loss", 2, 1)
    assert scalars(out) == {"val_loss": [(1, 2)]}


def test_a_zero_counts_only_if_it_was_the_trials_result(out):
    with SummaryWriter(out / "result") as writer:
        for lr, errors in (1, 0), (2, 5), (3, 0):
            writer.add_hparams({"lr": lr}, {"errors": errors})
    assert table(out) == [(1, 0), (3, 0), (2, 5)]
    for name, steps in ("trained", [1, 2]), ("failed", []):
        with contextlib.suppress(KeyError), SummaryWriter(out / name) as writer:
            writer.add_hparams({"lr": 4}, {"errors": 0})
            for step in steps:
                writer.add_scalar("loss", 1, step)
            if not steps:
                raise KeyError
        assert "errors" not in scalars(out / name)


def test_the_same_settings_again_are_another_trial_unless_the_curves_go_on(out):
    with SummaryWriter(out) as writer:
        for seed in 1, 2:
            for epoch in 1, 2, 3:
                writer.add_scalar("val/accuracy", seed, epoch)
                writer.add_hparams({"lr": 1}, {"score": epoch})
    expected = [{"val/accuracy": [1, 2, 3], "score": [0, 1, 2]}] * 2
    runs = [scalars(out), scalars(out / "trial-2")]
    assert [{tag: [step for step, _ in each[tag]] for tag in each} for each in runs] == expected


def test_the_points_of_add_scalars_are_read_back_from_every_trial(out):
    def exported():
        writer.export_scalars_to_json(out / "all.json")
        return [point[1:] for point in json.loads((out / "all.json").read_text())[f"{out}/a/b"]]

    with SummaryWriter(out) as writer:
        writer.add_scalars("a", {"b": 9}, 1)
    with SummaryWriter(out) as writer:
        for lr in 1, 2:
            for step in 2, 3:
                writer.add_scalars("a", {"b": lr / 10}, step - lr + 1)
            writer.add_hparams({"lr": lr}, {"score": lr})
        assert exported() == [[2, 0.1], [3, 0.1], [1, 0.2], [2, 0.2]]
        writer.add_scalars("a", {"b": 0.3}, 5)
        assert exported() == [[5, 0.3]]


def test_a_trial_that_ends_on_a_full_disk_loses_nothing(out):
    with caught(), disk_limit() as limit, SummaryWriter(out) as writer:
        for lr in 1, 2:
            writer.add_hparams({"lr": lr}, {})
            limit(0)
            writer.add_scalar("val/accuracy", lr, 1)
        limit(None)
    assert by_rate(out) == {
        1: ("ended", {"val/accuracy": [1]}),
        2: ("finished", {"val/accuracy": [2]}),
    }


@pytest.mark.parametrize("name", [None, "mine"])
def test_a_resume_with_a_placeholder_keeps_the_curve_and_the_users_files(out, name):
    weights = write_log(out / "mine" / "weights", "1")
    for resume, steps in ("", [1, 2]), ("weights", [3, 4]):
        with SummaryWriter(out) as writer:
            writer.add_hparams({"resume": resume}, {"val_loss": 999}, name if resume else None)
            for step in steps:
                writer.add_scalar("val_loss", 1, step)
    points = scalars(out)["val_loss"] + scalars(out / "mine").get("val_loss", [])
    assert points == [(step, 1) for step in (1, 2, 3, 4)] and weights.exists()


def test_a_curve_that_a_writer_has_made_of_a_placeholder_stays(out):
    search(out, [(1, 0.5)])
    with Writer(out) as writer:
        writer.write({"accuracy": 1}, 1)
    with SummaryWriter(out) as writer:
        writer.add_scalar("accuracy", 1, 2)
    assert scalars(out)["accuracy"][-2:] == [(1, 1), (2, 1)]


def test_calls_that_share_a_name_lose_no_points(out):
    with SummaryWriter(out) as writer:
        for lr in 1, 2, 3:
            for _ in range(2):
                writer.add_scalar("loss", lr)
            writer.add_hparams({"lr": lr}, {"score": lr}, name="same")
    points = scalars(out)["loss"] + scalars(out / "same")["loss"]
    assert [value for _, value in points] == [1, 1, 2, 2, 3, 3]
