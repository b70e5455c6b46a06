"""Rare ways for a disk to fail, one at a time."""

import errno
import os
import stat
import time

from chainer_tb import Audio, CSVReport, TensorboardReport, Writer

import chainer
import numpy as np
import pytest

from tests._chainer.test_destinations import numbers
from tests._chainer.test_failures import noise, quiet_log
from tests.support.events import assert_exact, event_files, scalars, steps
from tests.support.training import (
    at,
    caught,
    disk_limit,
    each_iteration,
    reporter,
    saved,
    throw,
    train,
)


def fail_with_io_error(*_):
    throw(OSError(errno.EIO, os.strerror(errno.EIO)))


def test_half_a_record_that_cannot_be_cut_off_at_once_is_cut_off_later(out, monkeypatch):
    with caught(), disk_limit() as limit, Writer(out) as writer:
        writer.write({"x": 1}, 1)
        with monkeypatch.context() as patch:
            patch.setattr(os, "ftruncate", fail_with_io_error)
            limit(event_files(out)[-1].stat().st_size + 20)
            writer.write({"x": 2}, 2)
        limit(None)
        writer.write({"x": 3}, 3)
    assert steps(out, "x") == [1, 2, 3]


def test_a_cut_that_fails_half_way_is_finished_later(out, monkeypatch):
    with caught() as messages, Writer(out) as writer:
        for step in range(1, 6):
            writer.write({"x": 1, "y": 1}, step)
        chainer.serializers.NpzDeserializer(saved(writer)).load(writer)
        writer.flush()
        with monkeypatch.context() as patch:
            patch.setattr(os, "ftruncate", fail_with_io_error)
            writer.write({"x": 2}, 3)  # The later points of y have to move to a new file.
        writer.write({"x": 2}, 4)
    assert scalars(out)["x"] == [(1, 1), (2, 1), (3, 2), (4, 2)]
    assert steps(out, "y") == [1, 2, 3, 4, 5] and len(messages) == 1


def test_the_name_of_a_new_event_file_is_synced_too(out, monkeypatch):
    synced = []

    def note_names(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            synced.extend(os.listdir(descriptor))

    monkeypatch.setattr(os, "fsync", note_names)
    with Writer(out) as writer:
        writer.write({"x": 1}, 1)
    assert event_files(out)[0].name in synced


@pytest.mark.parametrize("extension", [TensorboardReport, CSVReport])
def test_a_disk_that_fails_slowly_is_not_tried_at_each_write(out, monkeypatch, extension):
    now, attempts, replace = [0.0], [], os.replace

    def fail_slowly(source, target):
        if "status" in target.name:
            return replace(source, target)
        attempts.append(now[0])
        now[0] += 0.01
        fail_with_io_error()

    def tick(iteration):
        now[0] += 0.1
        if iteration == 2:  # A new column, or a failed append, calls for a new file.
            monkeypatch.setattr(os, "replace", fail_slowly)
        limit(0 if iteration == 2 and extension is TensorboardReport else None)
        if iteration == 40:
            monkeypatch.setattr(os, "replace", replace)
        chainer.report({"late": 1} if iteration > 1 else {})

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    log = quiet_log()
    with caught() as messages, disk_limit() as limit:
        train(out, 60, log, extension(), each_iteration(tick, 300), log=None)
    assert 3 <= len(attempts) <= 4 and min(np.diff(attempts)) >= 1 and len(messages) == 1
    if extension is CSVReport:
        assert numbers(out / "progress.csv") == log.log
    else:
        assert_exact(out / "tb", log.log)


def test_at_most_64_mib_wait_and_numbers_are_never_dropped(out, capsys):
    sound = Audio(np.zeros(5 << 20, np.int16))  # A little over 10 MiB.
    with caught(), disk_limit() as limit, Writer(out) as writer:
        writer.write({"x": 1}, 1)
        limit(0)
        for step in range(2, 12):
            writer.write({"x": 1, "sound": sound}, step)
        limit(None)
    assert steps(out, "x") == list(range(1, 12)) and steps(out, "sound") == list(range(2, 8))
    assert capsys.readouterr().err.endswith("4 of 'sound'\n")


def test_a_picture_that_waits_is_dropped_when_the_log_takes_its_key(out):
    log = quiet_log()
    late = each_iteration(lambda i: chainer.report({"lr": 0.5} if i >= 3 else {}), 300)
    picture = reporter(lambda i: {"lr": noise(300)} if i == 1 else {})
    with caught() as messages, disk_limit() as limit:
        limit(100_000)
        train(out, 5, log, TensorboardReport(), late, picture, at(4, lambda: limit(None)), log=None)
    assert steps(out / "tb", "lr") == [3, 4, 5]
    assert sum("the log wins" in message for message in messages) == 1
