import math
import os
import time

from chainer_tb import ChainerTBWarning, CSVReport, ForwardLog, TensorboardReport

import chainer
import numpy as np
import pytest
from chainer.training import extensions

from tests.support.events import assert_exact, read_events, scalars, scalars_in, steps, tree
from tests.support.training import (
    at,
    before_training,
    caught,
    each_iteration,
    log_of,
    make_trainer,
    train,
)


def train_with_extra(out, extra, stop=3, **options):
    """Adds `extra(iteration)` to each entry."""
    log = extensions.LogReport(
        trigger=(1, "iteration"),
        log_name=None,
        postprocess=lambda e: e.update(extra(e["iteration"])),
    )
    return train(out, stop, log, TensorboardReport(**options), log=None)


def test_every_numeric_key_but_the_step_is_written(out):
    trainer = train(out, 9, validate=True)
    assert_exact(out / "tb", log_of(trainer))
    assert steps(out / "tb", "validation/main/loss") == [4, 8]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tags_are_unchanged_and_any_number_is_written(out):
    extra = {
        "acc@1": math.inf,
        "acc#1": -1e300,
        "a b/%é": np.float16(0.5),
        "huge": 10**400,
        "flag": True,
        "variable": chainer.Variable(np.array(3.0, np.float32)),
        "array": np.array(4),
        "nan": math.nan,
    }
    train_with_extra(out, lambda _: extra, stop=2)
    last = {tag: points[1][1] for tag, points in scalars(out / "tb").items()}
    assert math.isnan(last["nan"])
    assert [last[key] for key in extra][:-1] == [math.inf, -math.inf, 0.5, math.inf, 1, 3, 4]


@pytest.mark.parametrize(
    "value", ["1.5", np.str_("1.5"), None, [1], np.ones(1), 1j, np.timedelta64(1, "s")]
)
def test_a_non_number_gets_one_warning(out, value):
    with caught() as messages:
        train_with_extra(out, lambda i: {"note": 7 if i == 3 else value}, stop=4)
    assert len(messages) == 1 and "'note'" in messages[0]
    assert scalars(out / "tb")["note"] == [(3, 7)]
    assert steps(out / "tb", "main/loss") == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("entries", "tags"),
    [
        ("main/loss", {"main/loss"}),
        (["*/loss", "w[0]"], {"main/loss", "validation/main/loss", "w[0]"}),
        (("iteration",), {"iteration"}),
        ([], set()),
    ],
)
def test_entries_takes_names_and_patterns(out, entries, tags):
    train_with_extra(out, lambda _: {"validation/main/loss": 1, "w[0]": 2}, entries=entries)
    assert set(scalars(out / "tb")) == tags


def test_an_entry_that_never_matched_gets_close_keys(out):
    with pytest.warns(ChainerTBWarning, match="'main/los' .* never matched.* 'main/loss'"):
        train(out, 2, TensorboardReport(["main/los", "epoch"]))


def test_epoch_as_the_step_skips_repeats_with_one_warning(out):
    with caught() as messages:
        log = log_of(train(out, 9, TensorboardReport(step="epoch"), validate=True))
    assert len(messages) == 1 and "epoch 0" in messages[0]
    assert scalars(out / "tb")["iteration"] == [(0, 1), (1, 4), (2, 8)]
    assert scalars(out / "tb")["main/loss"][1] == (1, np.float32(log[3]["main/loss"]))
    assert "epoch" not in scalars(out / "tb")


@pytest.mark.parametrize("bad", [None, -1, 1.5, math.nan, "2", 2**70])
def test_an_entry_without_a_usable_step_is_skipped(out, bad):
    with pytest.warns(ChainerTBWarning, match="whole number"):
        train_with_extra(out, lambda i: {"iteration": bad} if i == 2 else {})
    assert steps(out / "tb", "main/loss") == [1, 3]


@before_training
def test_the_entry_from_before_training_is_written(out):
    trainer = make_trainer(out, 2, TensorboardReport(), log=None)
    trainer.extend(extensions.LogReport(trigger=(1, "iteration")), call_before_training=True)
    trainer.run()
    assert_exact(out / "tb", log_of(trainer))
    assert steps(out / "tb", "epoch") == [0, 1, 2]


def test_each_entry_is_readable_at_once_when_we_were_added_first(out):
    seen = []
    log = extensions.LogReport(trigger=(1, "iteration"))
    look = each_iteration(lambda _: seen.append(steps(out / "tb", "epoch")), priority=-70)
    train(out, 3, TensorboardReport(), log, look, log=None)
    assert seen == [[1], [1, 2], [1, 2, 3]]


@pytest.mark.parametrize(
    "options",
    [
        {"trigger": (3, "iteration")},
        {"trigger": (99, "epoch")},
        {"priority": 999},
        {"priority": -999},
    ],
)
@pytest.mark.parametrize("registered", [True, False])
def test_any_trigger_and_priority_give_the_same_curves(out, options, registered):
    plain = log_of(train(out / "plain", 8, log=2))
    log = extensions.LogReport(trigger=(2, "iteration"))
    trainer = make_trainer(out, 8, *([log] if registered else []), log=None)
    trainer.extend(TensorboardReport(log_report=log), **options)
    trainer.run()
    assert [entry["main/loss"] for entry in log.log] == [entry["main/loss"] for entry in plain]
    assert_exact(out / "tb", log.log)


@pytest.mark.parametrize("other", ["registered", "PrintReport", "ours"])
def test_a_shared_log_report_is_called_once_an_iteration(out, other):
    log = extensions.LogReport(trigger=(2, "iteration"))
    others = {
        "registered": [log],
        "PrintReport": [extensions.PrintReport(["epoch"], log)],
        "ours": [CSVReport(log_report=log), ForwardLog(len, log_report=log)],
    }[other]
    count = each_iteration(lambda i: chainer.report({"i": i}), priority=300)
    train(out, 6, TensorboardReport(log_report=log), *others, count, log=None)
    assert scalars(out / "tb")["i"] == [(2, 1.5), (4, 3.5), (6, 5.5)]


def test_wall_times_are_those_of_the_entries(out):
    trainer = make_trainer(out, 3, at(1, lambda: time.sleep(0.3)))
    trainer.extend(TensorboardReport(), trigger=(3, "iteration"))
    before = time.time()
    trainer.run()
    times = [e.wall_time for e in read_events(out / "tb") if scalars_in([e])]
    assert before < times[0] < times[-1] < time.time()
    assert np.diff(times) == pytest.approx(
        np.diff([e["elapsed_time"] for e in log_of(trainer)]), abs=1e-4
    )


def test_files_are_synced_at_snapshots_and_at_the_end_only(out, monkeypatch):
    synced = []
    trainer = make_trainer(out, 7, TensorboardReport(), snapshot=3)
    monkeypatch.setattr(os, "fsync", lambda _: synced.append(trainer.updater.iteration))
    trainer.run()
    assert [iteration for iteration in synced if iteration] == [3, 6, 7]


def test_an_iteration_without_an_entry_changes_no_file(out):
    trees = []
    train(
        out, 3, TensorboardReport(), each_iteration(lambda _: trees.append(tree(out)), -99), log=9
    )
    assert trees[0] == trees[1] == trees[2]


@pytest.mark.parametrize(
    ("options", "error", "hint"),
    [
        ({"log_report": 3}, TypeError, "LogReport instance"),
        ({"log_report": "missing"}, ValueError, r"trainer.extend\(extensions.LogReport"),
        ({"log_report": "validation"}, TypeError, "has no log"),
        ({"entries": [1]}, TypeError, "glob pattern"),
        ({"entries": 1}, TypeError, "glob pattern"),
        ({"step": "second"}, ValueError, '"iteration" or "epoch"'),
        ({"tensorboard_out": "s3://bucket/run"}, ValueError, "local folder"),
        ({"tensorboard_out": None}, TypeError, "must be a path"),
        ({"tensorboard_out": "file/tb"}, OSError, "choose another tensorboard_out"),
        ({"triggers": (1, "epoch")}, TypeError, "must be a dict"),
        ({"triggers": {int: (1, "epoch")}}, TypeError, "kind of value"),
        ({"triggers": {"x": (0, "epoch")}}, TypeError, "must be a trigger"),
        ({"triggers": {"x": 100}}, TypeError, "must be a trigger"),
        ({"hparams": [1]}, TypeError, "Namespace"),
        ({"charts": {"a": ("b", "c")}}, TypeError, "lower, upper"),
        ({"charts": ["a"]}, TypeError, "from title to keys"),
        ({"enabled": "yes"}, TypeError, "True, False or None"),
    ],
)
def test_a_wrong_argument_fails_before_the_first_update(out, options, error, hint):
    out.mkdir()
    (out / "file").touch()
    trainer = make_trainer(out, 2, validate=True)
    with pytest.raises(error, match=hint):
        trainer.extend(TensorboardReport(**options))
        trainer.run()
    assert trainer.updater.iteration == 0


def test_disabled_it_creates_nothing_and_snapshots_load_either_way(out):
    def disabled():
        return (
            TensorboardReport(enabled=False),
            CSVReport(enabled=False),
            ForwardLog(pytest.fail, enabled=False),
        )

    train(out, 2, *disabled(), snapshot=2)
    assert sorted(path.name for path in out.iterdir()) == ["log", "snapshot_iter_2"]
    train(out, 4, resume=2, snapshot=2)
    train(out, 6, *disabled(), resume=4, snapshot=2)
    assert steps(out / "tb", "epoch") == [1, 2, 3, 4]
    assert_exact(out / "tb", log_of(train(out, 8, resume=6)))
