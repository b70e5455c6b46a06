"""CSVReport and ForwardLog."""

import csv

from chainer_tb import CSVReport, ForwardLog, TensorboardReport

import numpy as np
import pytest
from chainer.training import extensions

from tests.support.events import assert_exact
from tests.support.training import (
    at,
    caught,
    disk_limit,
    each_iteration,
    in_child,
    log_file,
    log_of,
    make_trainer,
    sigkill,
    throw,
    train,
)


def table(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=delimiter)
    assert all(len(row) == len(header) for row in rows)
    return [dict(zip(header, row)) for row in rows]


def numbers(path, delimiter=","):
    return [{k: float(v) for k, v in row.items() if v} for row in table(path, delimiter)]


@pytest.mark.parametrize(("name", "delimiter"), [("progress.csv", ","), ("sub/log.tsv", "\t")])
def test_one_row_an_entry_with_late_columns(out, name, delimiter):
    trainer = train(out, 6, CSVReport(filename=name), validate=True)
    assert numbers(out / name, delimiter) == log_of(trainer)
    assert (out / name).read_text().startswith(f"epoch{delimiter}iteration{delimiter}")


def test_rows_are_appended_in_place_in_the_order_of_entries(out):
    seen = []
    path = out / "progress.csv"
    look = each_iteration(lambda _: seen.append((path.stat().st_ino, len(table(path)))), -99)
    train(out, 3, CSVReport(["*/loss", "iteration"]), look)
    assert seen == [(seen[0][0], count) for count in (1, 2, 3)]
    assert list(table(path)[0]) == ["main/loss", "iteration"]


def test_a_resume_leaves_one_row_an_entry_and_sets_the_rest_aside(out):
    assert in_child(lambda: train(out, 9, CSVReport(), at(5, sigkill), snapshot=3, validate=True))
    first = log_file(out)
    assert numbers(out / "progress.csv") == first
    trainer = train(out, 6, CSVReport(), resume=3, seed=1, snapshot=3)
    assert numbers(out / "progress.csv") == log_of(trainer)
    assert numbers(out / "progress.csv.set-aside-1") == first[3:]
    train(out, 7, CSVReport(), resume=6)
    assert len(list(out.glob("progress*"))) == 2


def test_someone_elses_file_is_refused_before_training(out):
    out.mkdir()
    (out / "progress.csv").write_text("theirs")
    with pytest.raises(FileExistsError, match="another filename"):
        train(out, 1, CSVReport())
    assert [path.read_text() for path in out.iterdir()] == ["theirs"]


def test_formulas_stay_text_and_negative_numbers_stay_numbers(out):
    extra = {
        "=key": "=1+1",
        "a": "-2",
        "b": " @x",
        "c": -1.5,
        "d": np.int8(-3),
        "e": 'a,"b"\nc',
        "f": None,
        "g": [1],
    }
    log = extensions.LogReport(postprocess=lambda entry: entry.update(extra), log_name=None)
    train(out, 4, log, CSVReport(list(extra)), log=None)
    assert table(out / "progress.csv") == [
        {
            "'=key": "'=1+1",
            "a": "'-2",
            "b": "' @x",
            "c": "-1.5",
            "d": "-3",
            "e": 'a,"b"\nc',
            "f": "",
            "g": "[1]",
        }
    ]


def test_a_full_disk_leaves_whole_rows_and_the_rest_follow(out):
    path, seen = out / "progress.csv", []
    log = extensions.LogReport(trigger=(1, "iteration"), log_name=None)
    with caught() as messages, disk_limit() as limit:
        fill = at(2, lambda: limit(path.stat().st_size + 9))
        free = at(5, lambda: (limit(None), seen.extend(numbers(path))))
        train(out, 7, log, CSVReport(), fill, free, log=None, validate=True)
    assert len(messages) == 1 and str(path) in messages[0]
    assert (seen, numbers(path)) == (log.log[:2], log.log)


def test_the_callback_gets_a_copy_of_each_entry_once(out):
    sent = []

    def callback(entry):
        sent.append((entry["iteration"], list(entry["list"])))
        entry["list"].clear()
        entry.clear()

    log = extensions.LogReport(trigger=(1, "iteration"), postprocess=lambda e: e.update(list=[1]))
    trainer = make_trainer(out, 5, log, log=None)
    trainer.extend(ForwardLog(callback), trigger=(2, "iteration"))
    trainer.run()
    assert sent == [(i, [1]) for i in range(1, 6)]
    assert all(entry["list"] == [1] for entry in log.log)


def test_a_resume_sends_only_what_the_snapshot_had_not(out):
    sent = []
    train(out, 2, snapshot=2)
    train(out, 5, ForwardLog(sent.append, "iteration"), snapshot=4, resume=2)
    train(out, 6, ForwardLog(sent.append, "iteration"), resume=4)
    assert sent == [{"iteration": i} for i in (1, 2, 3, 4, 5, 5, 6)]


def test_entries_without_a_chosen_key_are_not_sent(out):
    sent = []
    train(out, 8, ForwardLog(sent.append, "validation/*/loss"), validate=True)
    assert [list(entry) for entry in sent] == [["validation/main/loss"]] * 2


@pytest.mark.parametrize("error", [OSError, SystemExit])
def test_the_callback_stops_training_after_the_entry_is_written(out, error):
    sent = []

    def callback(entry):
        sent.append(entry["iteration"])
        return entry["iteration"] == 3 and throw(error)

    with pytest.raises(error):
        train(out, 9, ForwardLog(callback), TensorboardReport())
    assert sent == [1, 2, 3]
    assert_exact(out / "tb", log_file(out))
