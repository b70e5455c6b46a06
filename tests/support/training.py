"""Tiny real trainers, and real ways to hurt them."""

import contextlib
import json
import os
import resource
import signal
import time
import traceback
import warnings
from pathlib import Path
from unittest import mock

import chainer_tb

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer.training import extensions

from tests.support.children import ROOT

EPOCH = 4
CHAINER = int(chainer.__version__.split(".")[0])


class Net(chainer.Chain):
    """Calls `hook(self, x, y)` in every forward."""

    def __init__(self, hook=None):
        super().__init__()
        self.hook = hook
        with self.init_scope():
            self.l1 = L.Linear(3, 5)
            self.l2 = L.Linear(5, 2)

    def __call__(self, x):
        y = self.l2(F.relu(self.l1(x)))
        if self.hook:
            self.hook(self, x, y)
        return y


def dataset():
    x = np.random.RandomState(0).randn(2 * EPOCH, 3).astype(np.float32)
    return [(row, np.int32(row.sum() > 0)) for row in x]


def make_trainer(
    out, stop, *more, log=1, snapshot=None, validate=False, seed=0, net=None, hook=None
):
    """An epoch has EPOCH iterations. `log` and `snapshot` are periods in iterations."""
    np.random.seed(seed)
    model = L.Classifier(net or Net(hook))
    optimizer = chainer.optimizers.SGD(0.1 + seed / 1000).setup(model)
    updater = chainer.training.StandardUpdater(
        chainer.iterators.SerialIterator(dataset(), 2), optimizer
    )
    trainer = chainer.training.Trainer(updater, (stop, "iteration"), out=str(out))
    if validate:
        batches = chainer.iterators.SerialIterator(dataset(), 4, repeat=False, shuffle=False)
        trainer.extend(extensions.Evaluator(batches, model))
    if log:
        trainer.extend(extensions.LogReport(trigger=(log, "iteration")))
    if snapshot:
        trainer.extend(extensions.snapshot(), trigger=(snapshot, "iteration"))
    for extension in more:
        trainer.extend(extension)
    return trainer


def load(trainer, iteration, folder=None):
    chainer.serializers.load_npz(Path(folder or trainer.out, f"snapshot_iter_{iteration}"), trainer)
    return trainer


def train(out, stop, *more, resume=None, **options):
    """Runs a trainer that has `more`, or else a plain TensorboardReport."""
    trainer = make_trainer(out, stop, *(more or [chainer_tb.TensorboardReport()]), **options)
    if resume is not None:
        load(trainer, resume)
    trainer.run(show_loop_exception_msg=False)
    return trainer


def log_of(trainer):
    return trainer.get_extension("LogReport").log


def log_file(out):
    return json.loads((out / "log").read_text())


def each_iteration(action, priority=0):
    """An extension that calls `action(iteration)`."""

    @chainer.training.make_extension(trigger=lambda trainer: True, priority=priority)
    def extension(trainer):
        action(trainer.updater.iteration)

    return extension


def at(iteration, action, priority=-200):
    return each_iteration(lambda now: now == iteration and action(), priority)


def reporter(make_values, priority=0):
    return each_iteration(lambda now: chainer_tb.report(make_values(now)), priority)


def needs(is_there, feature):
    """Skips a test on a Chainer that lacks a feature."""
    return pytest.mark.skipif(
        not is_there, reason=f"Chainer {chainer.__version__} has no {feature}"
    )


def saved(thing):
    """What a snapshot of `thing` holds."""
    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(thing)
    return serializer.target


def save(path, state):
    with open(path, "wb") as file:
        np.savez(file, **state)


def seeds(quick, total):
    """Values for `parametrize`. Only the first few run in `make test`, and 100 in CI."""
    marks = [pytest.mark.slow, pytest.mark.exhaustive]
    slow = (pytest.param(seed, marks=marks[: 1 + (seed >= 100)]) for seed in range(quick, total))
    return [*range(quick), *slow]


before_training = needs(CHAINER >= 7, "call_before_training")


def throw(error):
    raise error


def before_our_line(count, action, repeats=True):
    """A function for `sys.settrace` that calls `action` once, before the package's nth line.

    Without `repeats`, a line counts once for each chain of our calls that leads to it.
    """
    seen = set()
    package = str(ROOT / "chainer_tb")
    # On NumPy 2 this runs inside Chainer's own sums, which are half updated then in any case.
    in_chainer = str(ROOT / "chainer_tb" / "_base" / "chainer_import.py")

    def chain_to(frame):
        file = frame.f_code.co_filename
        return (file, frame.f_lineno, *chain_to(frame.f_back)) if file.startswith(package) else ()

    def trace(frame, event, _):
        nonlocal count
        file = frame.f_code.co_filename
        if count <= 0 or not file.startswith(package) or file == in_chainer:
            return None
        if event == "line" and not repeats:
            chain = chain_to(frame)
            if chain in seen:
                return trace
            seen.add(chain)
        count -= event == "line"
        if count == 0:
            action()
        return trace

    return trace


def sigkill():
    os.kill(os.getpid(), signal.SIGKILL)


def in_child(action):
    """Runs `action` in a forked process. Returns whether SIGKILL ended it."""
    pid = os.fork()
    if pid == 0:
        try:
            action()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitpid(pid, 0)[1]
    assert status in (0, signal.SIGKILL)
    return status == signal.SIGKILL


@contextlib.contextmanager
def forked(action):
    """Runs `action(ready)` in a forked process, and yields its id once it has called `ready`."""
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            action(lambda: os.write(writer, b"."))
        finally:
            os._exit(1)
    try:
        os.close(writer)
        assert os.read(reader, 1)
        yield pid
    finally:
        os.close(reader)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def age(folder, seconds):
    """Sets back the times of the files in `folder`, as a file server with a late clock would."""
    for path in folder.glob("**/*"):
        os.utime(path, (time.time() - seconds,) * 2)


def clock_moved(seconds):
    """Moves the clock of this process, but not that of the file system."""
    now = time.time
    return mock.patch("time.time", lambda: now() + seconds)


class TrialPruned(Exception):
    """Optuna itself is in tests/integrations."""

    __module__ = "optuna.exceptions"


@contextlib.contextmanager
def disk_limit():
    """Yields a function that makes writes past a file size really fail, or with None work again."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft if size is None else size, hard))

    try:
        yield limit
    finally:
        limit(None)


@contextlib.contextmanager
def caught():
    """Yields a list that holds the messages of our warnings once the block ends."""
    messages = []
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        yield messages
    messages += [str(r.message) for r in records if r.category is chainer_tb.ChainerTBWarning]
