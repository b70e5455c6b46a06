"""A long run is in many event files, so that a mirror need not send it whole again."""

import shutil

import chainer_tb

import chainer
import numpy as np
import pytest

from tests.support.events import history_files, scalars, steps
from tests.support.training import caught

MIB = 1 << 20


def write(writer, first, last):
    """Each step takes a little over 1 MiB."""
    for step in range(first, last + 1):
        noise = np.random.RandomState(step).randint(0, 256, (3, 600, 600)).astype(np.uint8)
        writer.write({"loss": step, "noise": chainer_tb.Image(noise)}, step)


def assert_has(out, last):
    assert scalars(out) == {"loss": [(step, step) for step in range(1, last + 1)]}
    assert steps(out, "noise") == list(range(1, last + 1))
    assert chainer_tb.read(out)["step"].tolist() == list(range(1, last + 1))


def test_a_file_ends_at_8_mib_and_is_then_left_alone(out):
    with chainer_tb.Writer(out) as writer:
        write(writer, 1, 9)
        first = history_files(out)[0].stat()
        write(writer, 10, 18)
    assert [path.stat().st_size // MIB for path in history_files(out)] == [8, 8, 2]
    assert history_files(out)[0].stat().st_mtime_ns == first.st_mtime_ns
    assert_has(out, 18)


@pytest.mark.parametrize("saved_at", [7, 8, 9])
@pytest.mark.parametrize("has_snapshot", [True, False])
def test_a_resume_at_the_end_of_a_file_is_exact(out, saved_at, has_snapshot):
    snapshot = out.with_name("snapshot.npz")
    with chainer_tb.Writer(out) as writer:
        write(writer, 1, saved_at)
        chainer.serializers.save_npz(snapshot, writer)
        write(writer, saved_at + 1, 11)
    with chainer_tb.Writer(out) as writer:
        if has_snapshot:
            chainer.serializers.load_npz(snapshot, writer)
        write(writer, saved_at + 1, 10)
    assert_has(out, 10)


def test_a_deleted_folder_comes_back_with_all_its_files(out):
    with caught() as messages, chainer_tb.Writer(out) as writer:
        write(writer, 1, 17)
        shutil.rmtree(out)
        writer.flush()
        write(writer, 18, 18)
    assert "was deleted" in messages[0]
    assert_has(out, 18)
