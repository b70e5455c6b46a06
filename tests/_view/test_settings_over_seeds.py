"""`compare(group=True)`: which runs are one setting, and whether the winner is clear."""

import contextlib
import csv
import io
import json
import pickle
import statistics

import chainer_tb
from chainer_tb._view.reading.welch import p_value

import numpy as np
import pandas
import pytest
from scipy import stats

from tests.support.children import python
from tests.support.command import command, write_log
from tests.support.sweeps import SCORE, seeded, write_run
from tests.support.training import caught, make_trainer, throw

NAN = float("nan")


def grouped(out, group=True, **options):
    return chainer_tb.compare(out, group=group, **options)


def sizes(out, group=True):
    table = grouped(out, group)
    return dict(zip(table["setting"], table["runs"]))


def test_a_lucky_seed_does_not_win(out, monkeypatch):
    lucky, steady = [0.95, 0.70, 0.72, 0.71, 0.69], [0.90, 0.91, 0.89, 0.90, 0.90]
    seeded(out, lucky=lucky, steady=steady)
    table = grouped(out)
    assert " ".join(table) == "setting runs mean std min max best_run width"
    assert list(table.iloc[1]) == [
        "width=1",
        5,
        *map(pytest.approx, (statistics.mean(lucky), statistics.stdev(lucky), 0.69, 0.95)),
        "lucky_0",
        1,
    ]
    p = stats.ttest_ind(lucky, steady, equal_var=False).pvalue
    verdict = "width=2 is the clear winner: it beats every other setting in Welch's test "
    verdict += f"(at worst p = {p:.2g})."
    assert table.attrs == {"by": SCORE, "direction": "max", "clear": True, "verdict": verdict}
    assert list(grouped(out, direction="min")["width"]) == [1, 2]
    monkeypatch.setenv("COLUMNS", "200")
    for words in [out, "--group"], ["--group", out], [out, "--group", "width"]:
        assert command("compare", *words)[1].splitlines()[-1] == verdict
    _, output, notes = command("compare", out, "--group", "--csv")
    assert [row["best_run"] for row in csv.DictReader(io.StringIO(output))] == list(
        table["best_run"]
    )
    assert notes[-1] == verdict and "--group" in command("compare", out)[1].splitlines()[-1]
    assert "--group" not in command("compare", out / "lucky_0", out / "steady_0")[1]


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        ({"a": [0.9, 0.8, 0.85], "b": [0.8, 0.85, 0.75], "c": [0.1, 0.11]}, "over width=2 may be"),
        ({"a": [0.9, 0.91], "b": [0.8, 0.81], "c": [0.1, 0.9]}, "over width=3 may be chance"),
        ({"a": [0.9], "b": [0.1, 0.11, 0.1]}, "it has only one seed"),
        ({"a": [0.9, 0.91, 0.9], "b": [0.1]}, "width=2 has only one seed"),
        ({"a": [0.9, 0.91, 0.9], "b": [NAN, NAN]}, "width=2 has no seed"),
        ({"a": [0.5, 0.5], "b": [0.5, 0.5]}, "p = 1"),
        ({"a": [0.9, 0.91]}, "all runs have the same setting"),
        ({"a": [NAN], "b": [NAN]}, "no run has a finite value"),
    ],
)
def test_no_clear_winner(out, scores, reason):
    seeded(out, **scores)
    attrs = grouped(out).attrs
    assert attrs["clear"] is False and reason in attrs["verdict"]


def test_one_seed_that_is_run_again_is_still_one_seed(out):
    for number in range(6):
        write_run(out / str(number), [number % 2], lr=number % 2, seed=0)
    assert "only one seed" in grouped(out).attrs["verdict"]


@pytest.mark.parametrize("seed", range(5))
def test_the_p_value_is_scipys(seed):
    draw = np.random.RandomState(seed)
    for _ in range(60):
        counts, scale = draw.choice([2, 3, 5, 30, 300], 2), 10.0 ** draw.randint(-20, 20)
        a, b = (scale * draw.normal(draw.normal(), 10 ** draw.uniform(-2, 1), n) for n in counts)
        expected = stats.ttest_ind(a, b, equal_var=False).pvalue
        assert p_value(a.tolist(), b.tolist()) == pytest.approx(expected, rel=1e-7, abs=1e-300)


@pytest.mark.parametrize(("count", "noise"), [(2, 1), (3, 4), (5, 1), (5, 4)])
def test_a_winner_by_chance_is_seldom_called_clear(count, noise):
    """Two equally good settings, so every clear winner is a false verdict."""
    draws = np.random.RandomState(0).normal(size=(2000, 2, count)) * [[1], [noise]]
    assert 0.01 < np.mean([p_value(*each.tolist()) < 0.05 for each in draws]) < 0.08


@pytest.mark.slow
def test_a_noisy_rival_is_seldom_the_clear_winner(out):
    """The whole way from logs to the verdict. The setting `best` is ahead, but only just."""
    draw, wrong = np.random.RandomState(0), []
    for _ in range(300):
        for name, mean, noise in ("best", 0, 1), ("noisy", -0.1, 4), ("poor", -20, 1):
            for seed in range(3):
                entry = {"iteration": 1, SCORE: draw.normal(mean, noise)}
                write_log(out / name / f"seed{seed}" / "log", [entry])
        table = grouped(out)
        wrong += [table.attrs["clear"]] * (table["setting"][0] != "best")
    assert len(wrong) > 100 and sum(wrong) / 300 < 0.06


def test_runs_in_trouble_are_counted_and_shown(out):
    for seed in range(3):
        write_run(out / f"b{seed}", [0.5, 0.625 + seed / 64], lr=2, seed=seed)
    for seed, scores in enumerate([[0.5, 0.75], [0.5, 0.875], [NAN], [0.25, NAN]]):
        write_run(out / f"a{seed}", scores, lr=1, seed=seed)
    write_run(out / "early", [0.125], error=KeyError, lr=1, seed=4)
    write_run(out / "late", [0.5, 0.875], error=KeyError, lr=1, seed=5)
    with chainer_tb.Writer(out / "live", hparams={"lr": 2, "seed": 9}) as writer:
        writer.write({SCORE: 0.125}, 1)
        table, output = grouped(out), command("compare", out, "--group")[1]
    assert table[["runs", "mean", "min"]].to_numpy().tolist() == [
        [6, 0.6875, 0.25],
        [4, 0.640625, 0.625],
    ]
    assert list(table["detail"]) == [
        "1 failed, 1 diverged, 1 failed (not in the mean), 1 without a value (not in the mean)",
        "1 running (not in the mean)",
    ]
    for text in [*table["detail"], "2 of its 6 runs failed", "1 of the runs may still change"]:
        assert text in " ".join(output.split())


@pytest.mark.parametrize(
    "hparams",
    [
        {"random_seed": "{}", "outdir": "results/{}", "device": "cuda:{}", "resume": "snap{}"},
        {"train": {"manualSeed": "{}", "log_dir": "x{}", "gpu_id": "{}"}, "checkpoint": "a{}"},
        {"output": "run{}", "name": "run{}", "where": "result/run{}", "config": "lr_seed{}.yml"},
        {"command_line": "--seed {0} --lr -1 --gpu={0} result/run{0} data.seed={0} --out x{0}"},
    ],
    ids=range(4),
)
def test_the_seed_the_folder_the_device_and_the_resume_are_no_part_of_a_setting(out, hparams):
    def filled(value, number):
        is_text = isinstance(value, str)
        return value.format(number) if is_text else {k: filled(v, number) for k, v in value.items()}

    for number in range(4):
        write_run(out / f"run{number}", [number], lr=number // 2, **filled(hparams, number))
    assert sizes(out) == {"lr=1": 2, "lr=0": 2}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[(name, [1, 2]) for name in ("out", "n_seeds", "seed_size", "n_gpus", "rank", "snapshot")],
        *[(name, ["a", "b"]) for name in ("model", "model_name", "data_dir", "out_activation")],
        ("output", ["softmax", "linear"]),
        ("data", ["data/a", "data/b"]),
        ("command_line", ["--seed 1 --lr 1", "--seed 1 --lr 2"]),
    ],
)
def test_these_are(out, name, values):
    for folder, value in zip("ab", values):
        write_run(out / folder, [1], **{name: value})
    assert list(sizes(out).values()) == [1, 1]


def test_a_list_groups_by_those_names_alone(out):
    for number in range(8):
        write_run(out / str(number), [number], lr=number // 4, units=number % 4, opt={"b": 1})
    assert sizes(out, ["lr"]) == sizes(out, "lr") == {"lr=1": 4, "lr=0": 4}
    assert command("compare", out, "--group", "lr,units")[1].count(", units=") == 9
    with pytest.raises(ValueError, match=r"No run has the hyperparameter 'b'.*'opt.b'"):
        grouped(out, ["b"])


@pytest.mark.parametrize(
    ("names", "expected", "is_guess"),
    [
        ("adam/seed1 adam/seed2 sgd/seed1", {"adam": 2, "sgd": 1}, False),
        ("seed=1/a seed=2/a lr0.1_s0_x lr0.1_s42_x", {"a": 2, "lr0.1_x": 2}, False),
        ("seed1 Seed_2", {"all runs": 2}, False),
        ("layers1 layers2 layers3", {"layers1": 1, "layers2": 1, "layers3": 1}, False),
        ("a_32 a_64 b_32 b_64", {"a_32": 1, "a_64": 1, "b_32": 1, "b_64": 1}, False),
        ("lr0.1/0 lr0.1/1 lr0.2/run1 lr0.2/run2", {"lr0.1": 2, "lr0.2": 2}, True),
    ],
)
def test_plain_logs_go_by_their_folders(out, names, expected, is_guess):
    for name in names.split():
        write_log(out / name / "log", [{"iteration": 1, SCORE: 1}])
    with caught() as messages:
        assert sizes(out) == expected
    assert ["is a guess" in each for each in messages] == [True] * is_guess


def test_what_the_trainer_knows_does_not_join_folders_that_are_named_apart(out):
    for name in "plain/seed1", "plain/seed2", "dropout/seed1", "dropout/seed2":
        hook = (lambda *_: throw(KeyError)) if name == "plain/seed2" else None
        with contextlib.suppress(KeyError):
            make_trainer(out / name, 2, chainer_tb.TensorboardReport(), hook=hook).run()
    write_log(out / "plain/seed3/tb/status.chainer_tb.json", '{"ended": "unfinished"}')
    assert sizes(out) == {"plain": 3, "dropout": 2}


@pytest.mark.parametrize("hparams", ["{'seed': seed}", "None"])
def test_runs_whose_code_differs_are_different_settings(tmp_path, out, hparams):
    script = f"""import sys, chainer_tb, model
for seed in sys.argv[1:]:
    with chainer_tb.Writer("result/seed" + seed, hparams={hparams}) as writer:
        writer.write({{"loss": model.LOSS}}, 1)
    import later
"""
    write_log(tmp_path / "later.py", "")
    for seeds, text, ending in (
        ("12", "LOSS = 1", "\n"),
        ("3", "LOSS = 1", "\r\n"),
        ("45", "LOSS = 0.5", "\n"),
    ):
        write_log(tmp_path / "train.py", script.replace("\n", ending))
        write_log(tmp_path / "model.py", text + ending)
        python("train.py", *seeds, cwd=tmp_path)
    settings, runs = grouped(out), chainer_tb.compare(out)
    assert list(settings["runs"]) == [2, 3] and list(settings["code"]) == list(runs["code"][1:3])
    assert list(settings["setting"]) == [f"code={each}" for each in settings["code"]]
    assert not any(b"LOSS" in path.read_bytes() for path in out.glob("*/*"))
    assert "code" not in chainer_tb.compare([out / "seed1", out / "seed2", out / "seed3"])


def test_a_file_that_is_edited_during_the_start_is_not_taken_for_its_new_text(tmp_path, out):
    script = """import sys, time, chainer_tb, model
time.sleep(0.02)
if model.LOSS == 1:
    open("model.py", "w").write("LOSS = 0.5")
with chainer_tb.Writer("result/seed" + sys.argv[1]) as writer:
    writer.write({"loss": model.LOSS}, 1)
"""
    write_log(tmp_path / "model.py", "LOSS = 1")
    for seed in "12":
        python(write_log(tmp_path / "train.py", script), seed, cwd=tmp_path)
    assert list(grouped(out)["mean"]) == [0.5, 1]


def test_a_module_that_takes_the_place_of_another_has_its_checksum(tmp_path, out):
    script = """import sys, chainer_tb
for name in "abc":
    __import__(name)
    with chainer_tb.Writer("result/" + name) as writer:
        writer.write({"loss": 1}, 1)
    del sys.modules[name]
"""
    for name in "abc":
        write_log(tmp_path / f"{name}.py", "")
    python(write_log(tmp_path / "train.py", script), cwd=tmp_path)
    for name in "abc":
        saved = json.loads((out / name / "status.chainer_tb.json").read_text())
        assert set(saved["code"]) == {"__main__", name}


def test_a_notebook_says_what_the_table_is_ranked_by(out):
    for seed in range(2):
        with chainer_tb.Writer(out / f"seed{seed}") as writer:
            writer.write({"val/<b>loss": 1}, 1)
    table = chainer_tb.compare(out)
    for shown in table, table.head(1), table[["run", "best"]], grouped(out):
        assert shown._repr_html_().startswith("<p>By val/&lt;b&gt;loss, lowest first (min)")
    assert "group=True" in table._repr_html_() and "no winner" in grouped(out)._repr_html_()
    loaded = pickle.loads(pickle.dumps(table))
    assert type(loaded) is pandas.DataFrame and loaded.equals(table)
