"""Hyperparameters and the Custom Scalars layout."""

import argparse
import dataclasses
import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

from chainer_tb import ObservationStatistics, TensorboardReport

import chainer
import numpy as np
import pytest

from tests.support.board import eventually, serve
from tests.support.events import assert_exact, charts, steps, tree
from tests.support.training import each_iteration, log_of, reporter, train


@dataclasses.dataclass
class Optimizer:
    lr: float = 0.5
    kind: type = chainer.optimizers.SGD


def config(out):
    return json.loads((out / "tb" / "config.json").read_text(encoding="utf-8"))


def observing(make_values):
    return each_iteration(lambda i: chainer.report(make_values(i)), priority=300)


def test_the_hparams_table_has_a_row_a_run_with_the_newest_values(out, loader):
    args = argparse.Namespace(
        opt=Optimizer(),
        rate=np.float32(0.1),
        n=np.int64(3),
        on=np.bool_(True),
        sizes=(1, np.int8(2)),
        data=Path("a/b"),
        resume=None,
        seed=2**60 + 1,
        limit=float("inf"),
        note="<b>__a__ | b</b>",
    )
    train(out / "a", 4, TensorboardReport(hparams=args))
    train(out / "resumed", 4, TensorboardReport(hparams={"n": 1, "gone": 1}), snapshot=2)
    log = log_of(train(out / "resumed", 5, TensorboardReport(hparams={"n": 2}), resume=2))
    train(out / "used", 4, TensorboardReport(hparams={"n": 7}))
    train(out / "used", 2, TensorboardReport(hparams=Optimizer(0.25)))
    assert_exact(out / "resumed" / "tb", log)
    expected = {
        "a/tb": {
            "opt.lr": 0.5,
            "opt.kind": "SGD",
            "rate": 0.1,
            "n": 3,
            "on": True,
            "sizes": "[1, 2]",
            "data": "a/b",
            "seed": str(2**60 + 1),
            "note": args.note,
        },
        "resumed/tb": {"n": 2},
        "used/tb": {"lr": 0.25, "kind": "SGD"},
    }
    with serve(out, loader) as board:
        eventually(lambda: {run: row["hparams"] for run, row in board.hparams().items()}, expected)
        assert sorted(board.get("runs")) == sorted(expected)
        columns = board.get("plugin/hparams/experiment", {"experimentName": ""})["hparamInfos"]
        assert {column["name"] for column in columns} == set().union(*expected.values())

        def last_loss():
            metrics = board.hparams()["resumed/tb"]["metricValues"]
            return [m["value"] for m in metrics if m["name"]["tag"] == "main/loss"]

        eventually(last_loss, [pytest.approx(log[-1]["main/loss"])])
        for run, cell in (
            ("a/tb", "&lt;b&gt;__a__ | b&lt;/b&gt;"),
            ("used/tb", "0.25"),
            ("resumed/tb", "2"),
        ):
            (page,) = board.get("plugin/text/text", run=run, tag="chainer_tb/config")
            assert f"<code>{cell}</code>" in page["text"] and chainer.__version__ in page["text"]


def test_unchanged_hparams_set_nothing_aside(out):
    for resume in (None, 2):
        train(out, 2, TensorboardReport(hparams={"a": {"b": [1]}}), snapshot=2, resume=resume)
    assert not (out / "tb" / "set-aside").exists()
    assert config(out)["hparams"] == {"a": {"b": [1]}}
    assert config(out)["versions"]["numpy"] == np.__version__


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_git_state_is_recorded_without_the_remote(out, tmp_path, monkeypatch):
    def git(command):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *command.split()], text=True).strip()

    def recorded():
        train(out, 1, TensorboardReport(hparams={}))
        return config(out)["git"]

    monkeypatch.chdir(tmp_path)
    assert recorded() is None
    Path("file").touch()
    for command in (
        "init -q",
        "checkout -qb topic",
        "add file",
        "commit -qm m",
        "remote add origin /secret",
    ):
        git(command)
    assert recorded() == {"commit": git("rev-parse HEAD"), "branch": "topic", "dirty": False}
    Path("file").write_text("changed")
    assert recorded()["dirty"] is True
    monkeypatch.setenv("PATH", "")
    assert recorded() is None


def test_keys_that_measure_the_same_thing_are_overlaid(out):
    groups = {
        "loss": ["TaskA/main/loss", "main/loss", "validation/main/loss"],
        "accuracy": ["main/accuracy", "validation/main/accuracy"],
        "x/error": ["test/x/error", "train/x/error"],
        "gen/f(1)": ["gen/f(1)", "holdout/gen/f(1)"],
    }
    alone = ["gen/loss", "dis/loss", "main/loss2", "gen/l1/W/norm", "dis/l1/W/norm"]
    keys = [*groups["x/error"], *groups["gen/f(1)"], "TaskA/main/loss", *alone]
    train(out, 4, TensorboardReport(), observing(lambda _: dict.fromkeys(keys, 1)), validate=True)
    every = sorted({*keys, *groups["loss"], *groups["accuracy"]})
    assert {
        title: [key for key in every if any(re.match(regex, key) for regex in regexes)]
        for title, regexes in charts(out / "tb").items()
    } == groups


@pytest.mark.slow
def test_late_keys_reach_the_dashboard_and_leave_it_with_their_branch(out, loader):
    def run(folder, stop, **options):
        late = observing(lambda i: {"val/late": i, "train/late": i} if i > 5 else {})
        train(folder, stop, TensorboardReport(), late, validate=True, snapshot=5, **options)

    def titles():
        categories = board.get("plugin/custom_scalars/layout")["category"]
        return [chart["title"] for category in categories for chart in category["chart"]]

    run(out, 7)
    with serve(out, loader) as board:
        eventually(titles, ["accuracy", "late", "loss"])
        lines = board.get(
            "plugin/custom_scalars/scalars", run="tb", tag=charts(out / "tb")["loss"][0]
        )
        assert list(lines["tag_to_events"]) == ["main/loss"]
    run(out, 5, resume=5)
    with serve(out, loader) as board:
        eventually(titles, ["accuracy", "loss"])


def test_a_rebuilt_history_has_its_overlays(out):
    train(out, 4, log=4, validate=True, snapshot=4)
    before = charts(out / "tb")
    shutil.rmtree(out / "tb")
    train(out, 4, log=4, validate=True, resume=4)
    assert charts(out / "tb") == before != {}


def test_own_charts_bands_and_turning_the_layout_off(out):
    def run(own, stop, resume):
        more = reporter(lambda _: {"lo": 0, "hi": 1}), ObservationStatistics("main/loss")
        train(out, stop, TensorboardReport(charts=own), *more, snapshot=4, resume=resume)
        return charts(out / "tb")

    statistics = {"main/loss": ("main/loss/mean", "main/loss/min", "main/loss/max")}
    own = {"lines": ["main/acc*", "hi"], "band": ("main/loss", "lo", "hi")}
    assert run(own, 4, None) == {**statistics, **own, "lines": ["hi$", "main/accuracy$"]}
    assert run(None, 8, 4) == statistics
    assert run(False, 9, 8) == {}
    run(False, 4, None)
    assert not steps(out / "tb", "custom_scalars__config__")


def test_none_nan_and_inf_leave_a_column_that_can_be_sorted(out, loader):
    for name, clip in {"a": 5, "b": None, "c": 1.5, "d": np.nan, "e": -np.inf}.items():
        train(out / name, 1, TensorboardReport(hparams={"clip": clip, "name": name}))
    assert [config(out / name)["hparams"]["clip"] for name in "bde"] == [None, "nan", "-inf"]
    with serve(out, loader) as board:
        eventually(lambda: len(board.hparams()), 5)
        rows = board.hparams(colParams=[{"hparam": "clip", "order": "ORDER_ASC"}])
        assert list(rows)[:2] == ["c/tb", "a/tb"] and rows["d/tb"]["hparams"] == {"name": "d"}
        (page,) = board.get("plugin/text/text", run="e/tb", tag="chainer_tb/config")
        assert "<code>-inf</code>" in page["text"]


def test_an_object_shows_its_class_and_never_its_address(out):
    given = {
        "init": chainer.initializers.HeNormal(),
        "nested": [object()],
        "partial": functools.partial(config, 1),
        object(): "at 0x10",
    }
    train(out, 1, TensorboardReport(hparams=given))
    assert config(out)["hparams"] == {
        "init": "HeNormal",
        "nested": ["object"],
        "partial": "functools.partial(<function config>, 1)",
        "object": "at 0x10",
    }


def test_credentials_are_masked_in_all_that_is_written(out):
    names = (
        "password api_key apiKey access_token WANDB_API_KEY db.passwd token aws_secret_access_key"
    )
    secret = dict.fromkeys(names.split(), "not-real")
    ordinary = {
        "eos_token": "</s>",
        "max_tokens": 5,
        "tokens": "a",
        "password_file": "b",
        "key": "c",
    }
    more = {
        "credentials": {"a": ["not-real"]},
        "url": "postgres://me:not-real@db/x",
        "secret": None,
    }
    train(out, 1, TensorboardReport(hparams={**secret, **ordinary, **more}), snapshot=1)
    assert not any(b"not-real" in content for content, _ in tree(out).values())
    masked = {"credentials": {"a": ["***"]}, "url": "postgres://***@db/x", "secret": None}
    assert config(out)["hparams"] == {**dict.fromkeys(secret, "***"), **ordinary, **masked}
