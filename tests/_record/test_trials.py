"""add_hparams gives a row for each trial."""

import json

from chainer_tb import SummaryWriter, Writer, compare

import pytest

from tests.support.board import eventually, serve
from tests.support.events import scalars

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


def test_a_loop_that_is_run_again_with_another_value_stays_one_run(out):
    for lr in 1, 2:
        with SummaryWriter(out) as writer:
            for step in 1, 2:
                writer.add_scalar("loss", lr, step)
            writer.add_hparams({"lr": lr}, {"accuracy": lr})
    assert scalars(out)["accuracy"] == [(0, 2)] and not list(out.glob("trial*"))
