import gc
import re
import weakref

import chainer_tb
from chainer_tb import Histogram, Image, TensorboardReport, Text

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer.training import extensions

from tests.support.events import assert_exact, scalars, steps
from tests.support.training import (
    at,
    caught,
    each_iteration,
    log_of,
    make_trainer,
    reporter,
    saved,
    train,
)

PIXEL = np.zeros((1, 1))


def test_prefixes_are_those_of_chainer_report_and_the_last_value_wins(out):
    calls = []

    def hook(net, x, y):
        calls.append(None)
        chainer_tb.report({"calls": chainer.Variable(np.array(len(calls), np.float16))}, net)
        chainer_tb.report({"bare": len(calls)})

    trainer = train(out, 5, hook=hook, validate=True)
    curves = scalars(out / "tb")
    assert curves["main/predictor/calls"] == [(1, 1), (2, 2), (3, 3), (4, 4), (5, 7)]
    assert curves["validation/main/predictor/calls"] == [(4, 6)]
    assert curves["bare"][3] == (4, 6)
    assert "bare" not in log_of(trainer)[0]


@pytest.mark.parametrize("priority", [999, 0, -999])
def test_every_value_is_written_whatever_the_priorities_and_triggers(out, priority):
    trainer = make_trainer(out, 3, reporter(lambda i: {"x": i}, priority))
    trainer.extend(TensorboardReport("epoch"), trigger=(1, "epoch"))
    trainer.run()
    assert scalars(out / "tb")["x"] == [(1, 1), (2, 2), (3, 3)]


def test_without_a_tensorboard_report_nothing_happens(out):
    def hook(net, x, y):
        chainer_tb.report({"x": Image(pytest.fail)}, net)

    trainer = make_trainer(out, 4, hook=hook, validate=True)
    trainer.run()
    trainer.updater.get_optimizer("main").target.predictor(np.zeros((1, 3), np.float32))
    assert [path.name for path in out.iterdir()] == ["log"]


@pytest.mark.parametrize("inner_writes", [True, False])
def test_two_trainers_never_mix(out, inner_writes):
    def run_inner():
        more = [TensorboardReport()] if inner_writes else []
        hook = lambda *_: chainer_tb.report({"inner": 1})  # noqa: E731
        make_trainer(out / "inner", 4, *more, hook=hook, validate=True).run()

    train(out, 2, TensorboardReport(), at(1, run_inner, 10), reporter(lambda _: {"outer": 1}))
    assert steps(out / "tb", "outer") == [1, 2] and not steps(out / "tb", "inner")
    assert steps(out / "inner" / "tb", "inner") == [1, 2, 3, 4] * inner_writes
    assert not steps(out / "inner" / "tb", "outer")


def test_two_reports_of_one_trainer_each_get_the_values(out):
    second = TensorboardReport(tensorboard_out="other", triggers={float: (2, "iteration")})
    train(out, 4, TensorboardReport(), second, reporter(lambda i: {"x": i}))
    assert (steps(out / "tb", "x"), steps(out / "other", "x")) == ([1, 2, 3, 4], [2, 4])


def test_the_log_wins_a_shared_key_from_the_start(out):
    with caught() as messages:
        trainer = train(out, 6, TensorboardReport(), reporter(lambda _: {"main/loss": -1}), log=3)
    assert len(messages) == 1 and "the log wins" in messages[0]
    assert_exact(out / "tb", log_of(trainer))


@pytest.mark.parametrize(("keys", "entries"), [(["main/accuracy"], None), (None, "epoch")])
def test_a_key_that_the_log_does_not_chart_is_free(out, keys, entries):
    more = (
        extensions.LogReport(keys),
        TensorboardReport(entries),
        reporter(lambda _: {"main/loss": -1}),
    )
    train(out, 5, *more, log=None)
    assert scalars(out / "tb")["main/loss"] == [(step, -1) for step in range(1, 6)]


def test_an_unknown_observer_and_a_change_of_kind_only_warn(out):
    def hook(net, x, y):
        chainer_tb.report({"x": 1}, L.Linear(1))

    kinds = reporter(lambda i: {"key": Text(i) if i % 2 else Image(PIXEL)})
    with caught() as messages:
        train(out, 4, TensorboardReport(), kinds, hook=hook)
    assert len(messages) == 2 and "add_observer" in messages[0] and "one kind" in messages[1]
    assert steps(out / "tb", "key") == [1, 3]


def test_nothing_is_kept_past_its_iteration(out):
    references, alive = [], []

    def hook(net, x, y):
        gc.collect()
        alive.extend(reference() is not None for reference in references)
        doubled = y * 2
        references.append(weakref.ref(doubled.node))
        chainer_tb.report({"due": Histogram(doubled), "idle": Image(doubled)}, net)

    train(out, 3, TensorboardReport(triggers={Image: (9, "epoch")}), hook=hook)
    assert alive == [False] * 3


def test_a_function_runs_only_when_due_and_reports_nothing(out):
    calls = []

    def draw():
        calls.append((chainer.config.train, chainer.config.enable_backprop))
        chainer.report({"leak": 1})
        chainer_tb.report({"leak": 1})
        return PIXEL

    def check(_):
        assert "leak" not in trainer.observation

    report = TensorboardReport(triggers={Image: (3, "iteration")})
    more = report, reporter(lambda _: {"x": Image(draw)}), each_iteration(check, -200)
    trainer = make_trainer(out, 7, *more, snapshot=3)
    trainer.run()
    assert calls == [(False, False)] * 2
    assert not steps(out / "tb", "leak")


def throttled():
    triggers = {Image: (3, "iteration"), "*/latent": (1, "epoch"), float: (5, "iteration")}
    return TensorboardReport(triggers=triggers)


def report_all(net, x, y):
    chainer_tb.report(
        {"picture": Image(PIXEL), "latent": Image(PIXEL), "text": Text(""), "n": 1}, net
    )


@pytest.mark.parametrize("resume", [None, 3, 4, 7])
def test_triggers_throttle_by_pattern_then_kind_and_never_starve_validation(out, resume):
    train(out, 12, throttled(), hook=report_all, validate=True, snapshot=1)
    if resume:
        train(out, 12, throttled(), hook=report_all, validate=True, resume=resume)
    expected = {
        "main/predictor/picture": [3, 6, 9, 12],
        "main/predictor/latent": [4, 8, 12],
        "main/predictor/text": list(range(1, 13)),
        "main/predictor/n": [5, 10],
        "validation/main/predictor/picture": [4, 8, 12],
        "validation/main/predictor/n": [8, 12],
    }
    assert {tag: steps(out / "tb", tag) for tag in expected} == expected


def unfired(capsys):
    said = capsys.readouterr().err
    return re.findall("nothing was written for (.*), because the trigger (.*) did not fire", said)


def test_a_run_that_ends_before_a_trigger_fires_names_the_key_and_the_trigger(out, capsys):
    train(out, 3, throttled(), hook=report_all, snapshot=3)
    assert unfired(capsys) == [
        ("'main/predictor/latent'", "(1, 'epoch')"),
        ("'main/predictor/n'", "(5, 'iteration')"),
    ]
    train(out, 5, throttled(), hook=report_all, resume=3)
    assert unfired(capsys) == []


def test_the_log_and_the_histograms_say_so_too(out, capsys):
    for stop, expected in [
        (3, [("ParameterHistograms", "(1, 'epoch')"), ("LogReport", "(4, 'iteration')")]),
        (4, []),
    ]:
        train(out, stop, TensorboardReport(), chainer_tb.ParameterHistograms(), log=4)
        assert unfired(capsys) == expected
    train(out, 3, TensorboardReport(enabled=False), chainer_tb.ParameterHistograms(), log=4)
    assert unfired(capsys) == []


def test_triggers_may_change_on_resume(out):
    train(out, 4, throttled(), hook=report_all, snapshot=4)
    changed = TensorboardReport(triggers={Text: (3, "iteration"), Image: (3, "iteration")})
    train(out, 9, changed, hook=report_all, resume=4)
    assert steps(out / "tb", "main/predictor/text") == [1, 2, 3, 4, 6, 9]
    assert steps(out / "tb", "main/predictor/picture") == [3, 6, 9]


def test_a_trigger_that_raises_only_warns(out):
    with caught() as messages:
        train(out, 3, TensorboardReport(triggers={"x": lambda trainer: trainer.observation["no"]}))
    assert len(messages) == 1 and "KeyError" in messages[0]


def test_reported_values_step_by_iteration_beside_a_log_that_steps_by_epoch(out):
    for resume in (None, 4):
        more = TensorboardReport(step="epoch"), reporter(lambda i: {"x": i})
        train(out, 8, *more, log=4, snapshot=4, resume=resume)
    assert (steps(out / "tb", "main/loss"), steps(out / "tb", "x")) == ([1, 2], list(range(1, 9)))


class Noisy(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.linear = L.Linear(3, 2)
            self.norm = L.BatchNormalization(2)

    def decode(self, x):
        h = self.norm(self.linear(x))
        return F.dropout(F.gaussian(h, h * 0), 0.2)

    def forward(self, x):
        y = self.decode(x)
        values = {
            "image": Image(lambda: self.decode(x), boxes=[[0, 0, 1, 1]]),
            "histogram": Histogram(y),
            "text": Text(np.random.rand),
            "audio": chainer_tb.Audio(y),
            "video": chainer_tb.Video(y[None]),
            "mesh": chainer_tb.Mesh(x),
            "embedding": chainer_tb.Embedding(y, images=x[:, None]),
            "curve": chainer_tb.PRCurve([0, 1], lambda: F.sigmoid(y[0])),
            "number": F.sum(y),
        }
        chainer_tb.report(values, self)
        return y


def test_seeded_training_ends_with_bit_identical_weights(out):
    def weights(*more):
        np.random.seed(1)
        trainer = make_trainer(out, 14, *more, net=Noisy(), validate=True, snapshot=5)
        trainer.run()
        state = saved(trainer.updater)
        return {name: array.tobytes() for name, array in state.items() if array.dtype != object}

    everything = [
        TensorboardReport(hparams={"a": 1}),
        chainer_tb.ParameterHistograms(),
        chainer_tb.ModelGraph(),
        chainer_tb.ObservationStatistics("main/*"),
        chainer_tb.CSVReport(),
    ]
    assert weights() == weights(*everything)
    assert len(steps(out / "tb", "main/predictor/image")) == 14


@pytest.mark.parametrize("where", ["training", "validation", "past the keys of the log"])
def test_a_kind_given_to_chainer_report_gets_one_warning(out, where):
    def hook(net, x, y):
        if chainer.config.train == (where != "validation"):
            chainer.report({"picture": Image(PIXEL)}, net)

    log = extensions.LogReport(["main/loss"] if "keys" in where else None)
    with caught() as messages:
        train(out, 9, log, throttled(), hook=hook, validate=True, log=None)
    assert len(messages) == 1 and "predictor/picture'" in messages[0]
    assert "chainer_tb.report" in messages[0]
