"""Who owns a tag, and what must not depend on order, sharing or copying."""

import gc
import os
import pickle
import shutil
import weakref

import chainer_tb
from chainer_tb import CSVReport, Embedding, Histogram, Mesh, TensorboardReport, Text

import chainer
import numpy as np
import pytest
from chainer.training import extensions, triggers

from tests._chainer.test_destinations import numbers
from tests._record.values.test_embedding import listed
from tests.support import events
from tests.support.command import convert, entries, write_log
from tests.support.events import assert_exact, charts, scalars, steps, tree, values
from tests.support.training import (
    at,
    caught,
    each_iteration,
    in_child,
    load,
    log_of,
    make_trainer,
    reporter,
    train,
)


def observing(make_values):
    return each_iteration(lambda i: chainer.report(make_values(i)), priority=300)


@pytest.mark.parametrize("value", [7.0, Text("high"), Mesh(np.eye(3)), Embedding([[1, 2]])])
@pytest.mark.parametrize("resume", [None, 2, 4])
def test_the_log_wins_a_key_that_was_reported_first(out, value, resume):
    def run(**options):
        late = observing(lambda i: {"lr": 0.5} if i % 3 == 0 else {})
        more = TensorboardReport(), late, reporter(lambda i: {"lr": value, "other": i})
        with caught() as messages:
            log = log_of(train(out, 6, *more, snapshot=2, **options))
        assert len(messages) == 1 and "the log wins" in messages[0]
        return log

    log = run()
    assert sum("lr" in str(event) for event in events.set_aside(out / "tb")) == 2
    log = run(resume=resume) if resume else log
    assert scalars(out / "tb") == {**events.curves_of(log), "other": [(i, i) for i in range(1, 7)]}
    assert events.loaded_scalars(events.accumulator(out / "tb")) == scalars(out / "tb")
    assert steps(out / "tb", "lr") == [3, 6]
    assert not steps(out / "tb", "lr_VERTEX") and not listed(out / "tb")


def test_wider_entries_take_their_key_and_keep_the_numbers_reported_beside_it(out):
    both = reporter(lambda i: {"main/loss": -1, "other": i})
    train(out, 4, TensorboardReport("epoch"), both, snapshot=4)
    with caught() as messages:
        log = log_of(train(out, 6, TensorboardReport(), both, resume=4))
    assert len(messages) == 1
    assert scalars(out / "tb") == {**events.curves_of(log), "other": [(i, i) for i in range(1, 7)]}


def test_a_reused_lazy_value_is_fresh_each_time(out):
    value = Histogram(lambda: np.full(4, trainer.updater.iteration))
    trainer = make_trainer(out, 3, TensorboardReport(), reporter(lambda _: {"h": value}))
    trainer.run()
    assert [v.histo.max for _, v in values(out / "tb", "h")] == [1, 2, 3]


class EveryThirdCall:
    calls = 0

    def __call__(self, trainer):
        self.calls += 1
        return self.calls % 3 == 0


@pytest.mark.parametrize("make", [lambda: triggers.IntervalTrigger(3, "iteration"), EveryThirdCall])
def test_one_trigger_object_serves_every_rule_and_report(out, make):
    shared = make()
    more = [
        TensorboardReport(tensorboard_out=name, triggers={"a": shared, "b": shared})
        for name in ("x", "y")
    ]
    train(out, 7, *more, reporter(lambda _: {"a": 1, "b": 2}))
    assert [steps(out / name, key) for name in "xy" for key in "ab"] == [[3, 6]] * 4


def test_a_trigger_that_is_shared_with_the_log_report_takes_nothing_from_it(out):
    shared = triggers.IntervalTrigger(3, "iteration")
    more = [
        extensions.LogReport(trigger=shared),
        chainer_tb.ObservationStatistics("main/loss", trigger=shared),
        TensorboardReport(triggers={"a": shared}),
    ]
    train(out, 7, *more, reporter(lambda _: {"a": 1}), log=None)
    assert steps(out / "tb", "a") == steps(out / "tb", "main/loss/std") == [3, 6]


def test_statistics_see_every_iteration_whatever_trigger_extend_got(out):
    trainer = make_trainer(out, 8, observing(lambda i: {"x": i}), log=4)
    trainer.extend(chainer_tb.ObservationStatistics("x"), trigger=(1, "epoch"))
    trainer.run()
    assert [(entry["x/min"], entry["x/max"]) for entry in log_of(trainer)] == [(1, 4), (5, 8)]


@pytest.mark.parametrize("ours", [999, 50, -50, -999])
@pytest.mark.parametrize("snapshot", [999, -100])
@pytest.mark.parametrize("reported", [500, -500])
def test_no_priority_changes_what_is_written_or_resumed(out, ours, snapshot, reported):
    def run(resume):
        log = extensions.LogReport(trigger=(4, "iteration"), log_name=None)
        more = reporter(lambda i: {"x": i, "rare": i}, reported)
        trainer = make_trainer(out, 8, more, log=None, validate=True)
        report = TensorboardReport(log_report=log, triggers={"rare": (3, "iteration")})
        trainer.extend(report, priority=ours)
        trainer.extend(extensions.snapshot(), trigger=(3, "iteration"), priority=snapshot)
        (load(trainer, resume) if resume else trainer).run()
        curves = scalars(out / "tb")
        assert curves.pop("x") == [(i, i) for i in range(1, 9)]
        assert curves.pop("rare") == [(3, 3), (6, 6)]
        assert curves == events.curves_of(log.log)
        assert steps(out / "tb", "validation/main/loss") == [4, 8]

    for resume in (None, 6, 3):
        run(resume)


def test_a_disabled_leg_keeps_the_unregistered_log_and_the_throttle(out):
    for stop, enabled, resume in ((4, True, None), (8, False, 4), (12, True, 8)):
        log = extensions.LogReport(trigger=(2, "iteration"), log_name=f"log_{enabled}")
        report = TensorboardReport(
            log_report=log, enabled=enabled, triggers={"x": (3, "iteration")}
        )
        train(out, stop, report, reporter(lambda i: {"x": i}), log=None, snapshot=4, resume=resume)
    assert steps(out / "tb", "main/loss") == [2, 4, 6, 8, 10, 12]
    assert steps(out / "tb", "x") == [3, 9, 12]
    assert not (out / "log_False").exists()


def everything():
    embed = reporter(lambda i: {"z": Embedding([[i, i]])})
    return TensorboardReport(hparams={"a": os.urandom(2).hex()}), CSVReport(), embed


@pytest.mark.parametrize("resume", [2, 4])
def test_a_resume_in_a_hard_linked_copy_leaves_the_original(out, resume):
    train(out / "a", 4, *everything(), snapshot=2)
    shutil.copytree(out / "a", out / "b", copy_function=os.link)
    before = tree(out / "a")
    assert_exact(out / "b" / "tb", log_of(train(out / "b", 6, *everything(), resume=resume)))
    assert tree(out / "a") == before


def test_converting_a_hard_linked_copy_leaves_the_original(out):
    convert(write_log(out / "a" / "log", entries(1)))
    shutil.copytree(out / "a" / "tb", out / "b" / "tb", copy_function=os.link)
    before = tree(out / "a")
    convert(write_log(out / "b" / "log", entries(1, 2)))
    assert_exact(out / "b" / "tb", entries(1, 2))
    assert tree(out / "a") == before


def test_a_copy_without_hidden_files_resumes(out):
    train(out / "a", 4, *everything(), snapshot=2)
    shutil.copytree(out / "a", out / "b", ignore=shutil.ignore_patterns(".*"))
    trainer = train(out / "b", 5, *everything(), resume=2)
    assert numbers(out / "b" / "progress.csv") == log_of(trainer)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_no_file_is_replaced_while_we_hold_it_open(out, monkeypatch):
    """Windows would refuse."""
    replace, replaced = os.replace, []

    def checked(source, target):
        held = {os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")}
        assert not held & {str(source), str(target)}
        replaced.append(os.path.basename(target))
        return replace(source, target)

    monkeypatch.setattr(os, "replace", checked)
    for resume in (None, 2):
        train(out, 5, *everything(), validate=True, snapshot=2, resume=resume)
    assert replaced.count("progress.csv") >= 4


def test_keys_that_keep_arriving_cost_bytes_in_proportion_and_all_get_their_chart(out):
    def size(count):
        pairs = observing(lambda i: {f"train/task{i}": 1, f"test/task{i}": 1})
        log = extensions.LogReport(trigger=(1, "iteration"), log_name=None)
        train(out / str(count), count, log, TensorboardReport(), pairs, log=None)
        assert len(charts(out / str(count) / "tb")) == count
        return sum(path.stat().st_size for path in events.event_files(out / str(count) / "tb"))

    assert size(500) < 11 * size(50)


def test_the_projector_config_is_appended_to(out):
    inodes = set()
    look = each_iteration(
        lambda _: inodes.add((out / "tb/projector_config.pbtxt").stat().st_ino), -200
    )
    trainer = make_trainer(out, 5, *everything(), snapshot=1)
    trainer.extend(look)
    trainer.run()
    assert len(inodes) == 1 and len(listed(out / "tb")) == 5


def test_a_forked_worker_keeps_nothing_in_the_inbox_that_it_inherited(out):
    class Graph:
        pass

    def work():
        graph = Graph()
        references.append(weakref.ref(graph))
        chainer_tb.report({"new": Text(graph)})
        del graph
        gc.collect()
        assert [reference() for reference in references] == [None, None]

    def before_the_fork():
        graph = Graph()
        references.append(weakref.ref(graph))
        chainer_tb.report({"old": Text(graph)})

    references = []
    train(out, 1, TensorboardReport(), at(1, before_the_fork, 9), at(1, lambda: in_child(work), 8))
    assert steps(out / "tb", "old") == [1] and not steps(out / "tb", "new")


def test_the_extensions_can_be_sent_to_another_process_before_training(out):
    more = pickle.loads(pickle.dumps([TensorboardReport(), CSVReport(), chainer_tb.ModelGraph()]))
    assert_exact(out / "tb", log_of(train(out, 2, *more)))
