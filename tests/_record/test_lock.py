import errno
import fcntl
import multiprocessing
import os
import shutil
import signal
import time

import chainer_tb

import chainer
import pytest

from tests.support.events import assert_exact, tree
from tests.support.training import (
    at,
    before_training,
    dataset,
    in_child,
    log_of,
    make_trainer,
    sigkill,
    throw,
    train,
)


@pytest.mark.parametrize("run", [in_child, lambda action: action()], ids=["process", "same"])
def test_a_second_live_writer_is_refused_before_it_touches_anything(out, run):
    def intrude():
        before = tree(out), (out / "tb").stat().st_mtime_ns
        with pytest.raises(RuntimeError, match="Another run is writing"):
            train(out, 2)
        assert (tree(out), (out / "tb").stat().st_mtime_ns) == before

    trainer = train(out, 6, chainer_tb.TensorboardReport(), at(3, lambda: run(intrude)))
    assert_exact(out / "tb", log_of(trainer))


def test_orphaned_iterator_workers_do_not_block_a_resume(out, tmp_path):
    def fork_workers_and_die():
        iterator = chainer.iterators.MultiprocessIterator(dataset(), 2, n_processes=1)
        for _ in range(2):  # The first batch is made without the workers.
            iterator.next()
        workers = [worker.pid for worker in multiprocessing.active_children()]
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)  # So that it surely outlives its parent.
        (tmp_path / "workers").write_text(" ".join(map(str, workers)))
        sigkill()

    report = chainer_tb.TensorboardReport()
    assert in_child(lambda: train(out, 9, report, at(5, fork_workers_and_die), snapshot=4))
    try:
        assert_exact(out / "tb", log_of(train(out, 9, resume=4)))
    finally:
        for pid in (tmp_path / "workers").read_text().split():
            os.kill(int(pid), signal.SIGKILL)


def test_a_holder_that_is_about_to_let_go_does_not_block(out, monkeypatch):
    holder = chainer_tb.Writer(out / "tb")
    holder.write({}, 0)
    pauses = []
    monkeypatch.setattr(time, "sleep", lambda seconds: (pauses.append(seconds), holder.close()))
    assert_exact(out / "tb", log_of(train(out, 2)))
    assert len(pauses) == 1


def test_a_file_system_without_locks_works(out, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: throw(OSError(errno.ENOLCK, "No locks")))
    assert_exact(out / "tb", log_of(train(out, 3)))


@pytest.mark.parametrize(
    "stage", ["initialize", pytest.param("before training", marks=before_training)]
)
def test_a_failure_that_skips_finalize_leaves_the_folder_free(out, stage):
    def fail(trainer):
        raise KeyError

    broken = make_trainer(out, 3, chainer_tb.TensorboardReport())
    if stage == "initialize":
        fail.initialize = fail
    options = {} if stage == "initialize" else {"call_before_training": True}
    broken.extend(fail, priority=-500, **options)
    with pytest.raises(KeyError):
        broken.run()
    assert_exact(out / "tb", log_of(train(out, 3)))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("shared", ["both", "csv", "tb"])
def test_a_second_job_is_refused_in_any_order_of_registration(out, order, shared):
    def intrude():
        before = tree(out)
        second = [
            chainer_tb.CSVReport(filename="other.csv" if shared == "tb" else "progress.csv"),
            chainer_tb.TensorboardReport(tensorboard_out="other" if shared == "csv" else "tb"),
        ]
        with pytest.raises(RuntimeError, match="Another run is writing"):
            train(out, 1, *second[::order])
        assert tree(out) == before

    def impatient():
        time.sleep = lambda _: None
        intrude()

    first = chainer_tb.TensorboardReport(), chainer_tb.CSVReport()
    train(out, 4, *first, at(2, lambda: in_child(impatient)))
    assert len((out / "progress.csv").read_text().splitlines()) == 5


def test_hard_linked_copies_run_side_by_side(out):
    train(out / "a", 2, snapshot=2)
    shutil.copytree(out / "a", out / "b", copy_function=os.link)
    logs = []
    other = at(3, lambda: logs.append(log_of(train(out / "b", 5, resume=2))))
    trainer = train(out / "a", 4, chainer_tb.TensorboardReport(), other, resume=2)
    assert_exact(out / "a" / "tb", log_of(trainer))
    assert_exact(out / "b" / "tb", logs[0])
