"""Two faults in one run, at moments that a seed picks."""

import contextlib
import itertools
import random
import shutil
import sys

from chainer_tb import CSVReport, Embedding, Image, TensorboardReport, Text, Writer

import chainer
import numpy as np
import pytest

from tests._chainer.test_destinations import numbers
from tests._chainer.test_failures import quiet_log
from tests._record.values.test_embedding import listed
from tests.support import events
from tests.support.disks import on_a_tmpfs, size_limit
from tests.support.training import (
    before_our_line,
    caught,
    each_iteration,
    make_trainer,
    reporter,
    saved,
    seeds,
    throw,
)

PAIRS = list(itertools.combinations(["full disk", "Ctrl-C", "deleted", "snapshot"], 2))
STOP = 14


class Faults:
    """When each of two faults strikes. They are close together, so that they often overlap."""

    def __init__(self, seed, folder, fill):
        draw = random.Random(seed)
        self.folder, self.fill = folder, fill
        first = {name: draw.randint(3, 7) for name in PAIRS[seed % len(PAIRS)]}
        self.due = dict(first)
        for begins, ends in ("full disk", "room"), ("snapshot", "load"):
            if begins in first:
                self.due[ends] = first[begins] + draw.randint(1, 5)
        self.room = draw.choice([0, 0, 700, 5000, 9000, 20_000])
        self.lines = int(draw.uniform(1, 25) ** 2)
        self.saved_at = self.deleted_at = self.interrupted_at = None

    def strikes(self, name, step):
        return self.due.get(name) == step and bool(self.due.pop(name))

    def before(self, step):
        if self.strikes("full disk", step):
            self.fill(self.room)
        if self.strikes("room", step):
            self.fill(None)
        if self.strikes("deleted", step):
            shutil.rmtree(self.folder)
            self.deleted_at = step
        if self.strikes("Ctrl-C", step):
            sys.settrace(before_our_line(self.lines, lambda: throw(KeyboardInterrupt)))
            self.interrupted_at = step

    def after(self, step, saved_object):
        """Saves or loads a snapshot. Returns whether it loaded."""
        sys.settrace(None)
        if self.strikes("snapshot", step):
            self.snapshot, self.saved_at = saved(saved_object), step
        if not self.strikes("load", step):
            return False
        chainer.serializers.NpzDeserializer(self.snapshot).load(saved_object)
        return True

    def check(self, marks):
        """`marks` has the value that each step was last written with."""
        curves = events.scalars(self.folder)
        assert events.loaded_scalars(events.accumulator(self.folder)) == curves
        texts = events.values(self.folder, "text")
        pictures = events.values(self.folder, "picture")
        vectors = [np.loadtxt(self.folder / each.tensor_path) for each in listed(self.folder)]
        shown = {
            1: [curves["x"], [(step, int(v.tensor.string_val[0])) for step, v in texts]],
            2: [[(step, events.pixels(value)[0, 0, 0]) for step, value in pictures]],
            3: [[tuple(vector) for vector in vectors]],
        }
        for period, found in shown.items():
            expected = [(step, mark) for step, mark in sorted(marks.items()) if step % period == 0]
            for points in found:
                assert len(dict(points)) == len(points)
                # An interrupted write may be whole or missing, and so leave an earlier point.
                points = [(step, mark) for step, mark in points if step != self.interrupted_at]
                assert points == [point for point in expected if point in points]
                assert all(self.may_be_lost(step) for step, _ in set(expected) - set(points))

    def may_be_lost(self, step):
        return step == self.interrupted_at or step <= (self.deleted_at or 0)


def values_of(step, mark):
    pixels = np.random.RandomState(step).randint(0, 256, (3, 45, 45)).astype(np.uint8)
    pixels[0, 0, 0] = mark
    values = {"x": mark, "text": Text(str(mark), markdown=True)}
    values.update({"picture": Image(pixels)} if step % 2 == 0 else {})
    values.update({"z": Embedding([[step, mark]])} if step % 3 == 0 else {})
    return values


def run_loop(out, faults):
    """It is a restart, so its first writes also have points to set aside."""
    with Writer(faults.folder) as writer:
        for step in range(1, 6):
            writer.write(values_of(step, 1), step)
    marks, mark, step = {1: 1, 2: 1}, 2, 2
    with Writer(faults.folder, hparams={"a": 1}) as writer:
        while step < STOP:
            step += 1
            faults.before(step)
            with contextlib.suppress(KeyboardInterrupt):
                writer.write(values_of(step, mark), step)
            marks[step] = mark
            if faults.after(step, writer):
                step, mark = faults.saved_at, mark + 1
    faults.check(marks)
    assert (faults.folder / "config.json").exists()


def run_trainer(out, faults):
    marks, mark = {}, [1]

    def report(step):
        marks[step] = mark[0]
        return values_of(step, mark[0])

    def after(step):
        mark[0] += faults.after(step, trainer)

    log = quiet_log()
    ours = TensorboardReport(hparams={"a": 1}), CSVReport(), reporter(report)
    trainer = make_trainer(out, STOP, log, *ours, log=None)
    trainer.extend(each_iteration(faults.before, priority=-10), name="before")
    trainer.extend(each_iteration(after, priority=-200), name="after")
    try:
        trainer.run(show_loop_exception_msg=False)
    except KeyboardInterrupt:
        sys.settrace(None)
        if "room" in faults.due:  # What still waited when training ended is gone.
            faults.deleted_at = faults.interrupted_at
            faults.fill(None)
        if "snapshot" in faults.due and faults.due["snapshot"] <= faults.interrupted_at:
            del faults.due["snapshot"], faults.due["load"]
        trainer.run()
    faults.check(marks)
    curves = events.scalars(faults.folder)
    assert curves == {**events.curves_of(log.log), "x": curves["x"]}
    assert numbers(out / "progress.csv") == log.log


def trial(run, out, seed, disk):
    with caught(), disk(out) as fill:
        run(out, Faults(seed, out / "tb", fill))


@pytest.mark.parametrize("run", [run_loop, run_trainer])
@pytest.mark.parametrize("seed", seeds(18, 150))
def test_nothing_is_repeated_or_out_of_order_and_only_the_fault_itself_loses_points(out, run, seed):
    trial(run, out, seed, size_limit)


def trials_on_a_full_disk(folder, disk, count):
    with_full_disk = (s for s in itertools.count() if "full disk" in PAIRS[s % len(PAIRS)])
    for seed in itertools.islice(with_full_disk, count):
        for run in run_loop, run_trainer:
            print(run.__name__, "with seed", seed, file=sys.stderr)
            trial(run, folder / "result", seed, disk)
            shutil.rmtree(folder / "result")


@pytest.mark.parametrize(
    "count", [15, pytest.param(150, marks=[pytest.mark.slow, pytest.mark.exhaustive])]
)
def test_the_same_on_a_real_full_disk(tmp_path, count):
    code = f"""
import pathlib
from tests._record.test_two_faults import trials_on_a_full_disk
from tests.support.disks import ballast
trials_on_a_full_disk(pathlib.Path({str(tmp_path)!r}), ballast, {count})
"""
    on_a_tmpfs(tmp_path, code)
