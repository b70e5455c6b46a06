import csv
import io
import json
import unicodedata

import chainer_tb

import pytest

from tests.support.command import command, on_terminal, write_log
from tests.support.training import at, in_child, sigkill, throw, train

NAN, INF = float("nan"), float("inf")
ACCURACY = "validation/main/accuracy"


def write(folder, curves, **hparams):
    with chainer_tb.Writer(folder / "tb", hparams=hparams or None) as writer:
        for key, numbers in curves.items():
            for step, number in enumerate(numbers, 1):
                writer.write({key: number}, 10 * step)


def rows(table):
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


@pytest.fixture
def sweep(out):
    same = {"seed": 0, "model": {"depth": 3}}
    write(out / "a", {ACCURACY: [0.5, 0.765625, 0.75]}, lr=0.1, opt={"name": "SGD"}, **same)
    write(out / "b", {ACCURACY: [NAN, 0.875, 0.875, 0.75]}, lr=0.01, opt={"name": "Adam"}, **same)
    write(out / "c", {"main/loss": [1, 2, 3, 4, 5]}, lr=0.1, opt={"name": "SGD"}, **same)
    write(out / "d", {ACCURACY: [NAN]}, lr=10.0, opt={"name": "SGD"}, **same)
    write_log(out / "e" / "log", [{"iteration": 7, ACCURACY: 0.25}])
    write_log(out / "e" / "args", json.dumps({"lr": None, "opt": {"name": "SGD"}, **same}))
    return out


def test_the_best_value_ranks_and_only_what_differs_is_shown(sweep):
    table = chainer_tb.compare(sweep)
    assert table.attrs == {"by": ACCURACY, "direction": "max"}
    assert (
        " ".join(table)
        == "run status last_step best best_step last lr opt.name detail snapshot path"
    )
    assert list(table["path"]) == [
        f"{sweep}/{path}" for path in ["b/tb", "a/tb", "e", "d/tb", "c/tb"]
    ]
    assert [row[:8] for row in rows(table)] == [
        ["b", "finished", 40, 0.875, 20, 0.75, 0.01, "Adam"],
        ["a", "finished", 30, 0.765625, 20, 0.75, 0.1, "SGD"],
        ["e", "unknown", 7, 0.25, 7, 0.25, None, "SGD"],
        ["d", "finished", 10, None, None, None, 10.0, "SGD"],
        ["c", "finished", 50, None, None, None, 0.1, "SGD"],
    ]
    assert "".join(chainer_tb.compare(sweep, direction="min")["run"]) == "eabdc"
    assert rows(chainer_tb.compare(sweep, "main/loss"))[0][:6] == ["c", "finished", 50, 1, 10, 5]


def test_the_command_prints_it_and_says_what_it_used(sweep, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    assert command("compare", sweep / "a", sweep / "b", sweep / "c")[1].splitlines() == [
        f"By {ACCURACY}, highest first (max)",
        "run  status    last_step      best  best_step  last    lr  opt.name",
        "b    finished         40     0.875         20  0.75  0.01  Adam",
        "a    finished         30  0.765625         20  0.75   0.1  SGD",
        "c    finished         50         -          -     -   0.1  SGD",
    ]
    status, output, notes = command("compare", sweep, "--csv", "--direction", "min")
    assert (status, notes) == (0, [f"By {ACCURACY}, lowest first (min)"])
    assert output.splitlines()[1].startswith("e,unknown,7,0.25,7,0.25,,SGD,last write ")


def test_a_hyperparameter_keeps_its_column_and_ours_gets_a_prefix(out):
    for name in "ab":
        write(out / name, {"loss": [1]}, path=name)
    table = chainer_tb.compare(out)
    assert list(table)[6:] == ["path", "detail", "snapshot", "run.path"]
    assert rows(table)[0][6:] == ["a", "", "", str(out / "a" / "tb")]


def test_how_each_run_ended(out):
    report = chainer_tb.TensorboardReport
    train(out / "finished", 4)
    for name, error in (("failed", KeyError), ("interrupted", KeyboardInterrupt)):
        with pytest.raises(error):
            train(out / name, 4, report(), at(3, lambda error=error: throw(error)))
    train(out / "killed", 4, snapshot=4)
    assert in_child(lambda: train(out / "killed", 8, report(), at(6, sigkill), resume=4))
    table = chainer_tb.compare(out)
    assert len(table) == 4 and list(table["run"]) == list(table["status"])


def test_nothing_to_rank_by_names_the_keys(out):
    write(out, {"zorp": [1]})
    for by, cause in ((None, "No key is called a loss"), ("zrp", "No run has 'zrp'")):
        with pytest.raises(ValueError, match=f"{cause}.*'zorp'"):
            chainer_tb.compare(out, by)
    status, output, (problem,) = command("compare", out)
    assert (status, output) == (1, "") and "'zorp'" in problem
    with pytest.raises(ValueError, match="direction"):
        chainer_tb.compare(out, "reward", direction="up")
    with pytest.raises(TypeError, match="by must be"):
        chainer_tb.compare(out, ["reward", 1])


@pytest.fixture
def awkward(out):
    for number in range(2):
        many = {f"option_{each}": number for each in range(20)}
        text = f"=cmd|\x1b[2J\x9b\u202e\n{'猫' * 30}{number}"
        write(out / f"+{'long' * 20}{number}", {"loss": [-number]}, a=text, run=number, **many)
    return out


def test_users_text_stays_text_in_csv(awkward):
    first, _ = csv.DictReader(io.StringIO(command("compare", awkward, "--csv")[1]))
    assert first["run"].startswith("'+long") and first["a"].startswith("'=cmd")
    assert (first["best"], first["hparams.run"]) == ("-1.0", "1")


@pytest.mark.parametrize("width", [20, 40, 60, 80, 120, 200])
def test_the_table_fits_and_has_no_control_characters(awkward, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    lines = command("compare", awkward)[1].split("\n")
    for line in lines:
        assert line.isprintable()
        assert sum(1 + (unicodedata.east_asian_width(char) == "W") for char in line) <= width
    assert [line.split()[0][-1] for line in lines if line.startswith("+l")] == ["1", "0"]
    assert "--csv has them all." in " ".join(lines)


def test_a_terminal_gets_a_progress_bar(sweep):
    assert "] 4/5 runs\r\x1b[KBy validation" in on_terminal("compare", sweep)


def test_a_log_of_another_name_is_found_with_its_flag(out):
    write_log(out / "a" / "log.dat", [{"iteration": 3, "loss": 0.25}])
    with pytest.raises(ValueError, match="--log-name"):
        chainer_tb.compare(out)
    for name in "compare", "export":
        assert "--log-name" in command(name, out)[2][0]
        assert "0.25" in command(name, out, "--log-name", "*.dat")[1]
    assert "0.25" in on_terminal("watch", out, "--log-name", "log.dat", until=lambda s: "ends" in s)


@pytest.mark.parametrize(("key", "infinity"), [("val/loss", -INF), ("val/accuracy", INF)])
def test_an_infinite_value_never_wins(out, key, infinity):
    write(out / "only", {key: [infinity]})
    write(out / "once", {key: [0.5, infinity, NAN]})
    write(out / "sound", {key: [0.5, 0.25, 0.75]})
    table = chainer_tb.compare(out)
    assert list(table["run"]) == ["sound", "once", "only"]
    assert [row[3] for row in rows(table)[1:]] == [0.5, None]


@pytest.mark.parametrize("other", [None, 0.5, -1, 2**64 - 1])
def test_a_long_seed_stays_exact(out, other):
    write(out / "a", {"loss": [1]}, seed=1700000000123456789)
    write(out / "b", {"loss": [2]}, seed=other)
    assert int(chainer_tb.compare(out).iloc[0]["seed"]) == 1700000000123456789
    assert "1700000000123456789" in command("compare", out, "--csv")[1]
