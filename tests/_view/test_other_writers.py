"""The folders and the hyperparameters of tensorboardX, PyTorch, Keras and Lightning."""

import sys

import chainer_tb

import pytest
import tensorboardX

from tests.support.command import write_log
from tests.support.training import caught, needs

needs_hparams = needs(hasattr(tensorboardX.SummaryWriter, "add_hparams"), "add_hparams")

#: As Lightning 2.6 saves them.
LIGHTNING = """\
act: !!python/name:torch.nn.modules.activation.{act} ''
args: !!python/object:argparse.Namespace
  lr: {lr}
  password: not-real-{lr}
seed: {seed}
sizes: !!python/tuple
- 1
- {lr}
"""


def write(folder, score=None, *calls):
    with tensorboardX.SummaryWriter(str(folder), filename_suffix=f".{score}") as writer:
        for step in (1, 2) if score else ():
            writer.add_scalar("val/accuracy", score, step)
        for hparams in calls:
            writer.add_hparams(hparams, {"test/accuracy": hparams["lr"]})


def cells(table, *names):
    return table[list(names)].astype(object).fillna("").to_numpy().tolist()


@pytest.mark.parametrize("held_out", ["validation", "dev", "Test"])
def test_folders_for_training_and_held_out_data_are_one_run(out, held_out):
    for name, accuracies in {"overfit": (0.75, 0.25), "good": (0.625, 0.5)}.items():
        for part, accuracy in zip(("train", held_out), accuracies):
            with tensorboardX.SummaryWriter(str(out / name / part)) as writer:
                writer.add_scalar("epoch_accuracy", accuracy, 1)
    for by in None, "epoch_accuracy", f"{held_out}/epoch_accuracy":
        table = cells(chainer_tb.compare(out, by), "run", "best", "path")
        assert table == [["good", 0.5, f"{out}/good"], ["overfit", 0.25, f"{out}/overfit"]]
    assert chainer_tb.compare(out, "train/epoch_accuracy")["run"][0] == "overfit"
    assert list(chainer_tb.compare(out / "good")["run"]) == ["good"]


def test_so_is_a_folder_for_evaluation_inside_the_trainings(out):
    for folder, accuracy in (out / "a", 0.75), (out / "a" / "eval", 0.25):
        with tensorboardX.SummaryWriter(str(folder)) as writer:
            writer.add_scalar("accuracy", accuracy, 1)
    assert cells(chainer_tb.compare(out), "run", "best") == [["a", 0.25]]


@needs_hparams
def test_add_hparams_gives_its_run_columns_and_metrics(out):
    write(out / "a", 0.75, {"lr": 0.5, "units": 3, "name": "x", "api_key": "not-real-a"})
    write(out / "b", 0.5, *[{"lr": 0.25, "units": 4, "name": "y", "api_key": "not-real-b"}] * 2)
    table = chainer_tb.compare(out)
    assert list(table)[6:-3] == ["lr", "name", "units"] and table["units"].dtype == "int64"
    assert cells(table, "run", "best", "lr", "name") == [
        ["a", 0.75, 0.5, "x"],
        ["b", 0.5, 0.25, "y"],
    ]
    assert list(chainer_tb.compare(out, "test/accuracy")["best"]) == [0.5, 0.25]


@needs_hparams
def test_the_trials_of_a_search_each_keep_a_row(out):
    write(out, None, {"lr": 0.5}, {"lr": 0.25})
    assert cells(chainer_tb.compare(out), "best", "lr") == [[0.5, 0.5], [0.25, 0.25]]


@needs_hparams
def test_a_rerun_does_not_get_the_earlier_runs_hyperparameters(out):
    write(out / "a", 0.5, {"lr": 0.5})
    write(out / "a", 0.75)
    write(out / "b", 0.25, {"lr": 0.125})
    assert cells(chainer_tb.compare(out), "best", "lr")[0] == [0.75, ""]
    write(out / "a", 0.875, {"lr": 0.25})
    assert cells(chainer_tb.compare(out), "best", "lr") == [[0.875, 0.25], [0.25, 0.125], ["", 0.5]]


def test_lightnings_file_is_read_exactly_and_runs_no_code(out):
    for lr, act in (1, "ReLU"), (2, "Tanh"):
        write(out / f"version_{lr}", 1 / lr)
        text = LIGHTNING.format(lr=lr, act=act, seed=2**62 + lr)
        text += f"made: !!python/object/apply:os.mkdir ['{out}/made']\n"
        write_log(out / f"version_{lr}" / "hparams.yaml", text)
    table = chainer_tb.compare(out)
    assert list(table)[6:-3] == ["act", "args.lr", "seed", "sizes"] and not (out / "made").exists()
    assert cells(table, "act", "seed", "sizes")[1] == ["Tanh", 2**62 + 2, "[1, 2]"]
    write_log(out / "version_1" / "hparams.yaml", "a: [")
    with caught() as messages:
        assert len(chainer_tb.compare(out)) == 2
    assert len(messages) == 1 and "hparams.yaml: line" in messages[0]


@needs_hparams
def test_a_long_seed_stays_exact_without_pyyaml(out, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    for lr in 1, 2:
        folder, seed = out / f"version_{lr}", 2**62 + lr
        with tensorboardX.SummaryWriter(str(folder)) as writer:
            writer.add_scalar("val/accuracy", 1 / lr, 1)
            for summary in tensorboardX.summary.hparams({"seed": seed, "args/lr": lr}, {}):
                writer.file_writer.add_summary(summary)
        write_log(folder / "hparams.yaml", LIGHTNING.format(lr=lr, act="ReLU", seed=seed))
    assert cells(chainer_tb.compare(out), "seed", "args/lr") == [[2**62 + 1, 1], [2**62 + 2, 2]]
