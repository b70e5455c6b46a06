"""The manual's recipe for a mirror, with rclone and an S3 server on loopback."""

import os
import subprocess
import threading

import chainer_tb

import pytest

from tests.support.board import Board, eventually, free_port, wait_for_port
from tests.support.command import running
from tests.support.events import scalars
from tests.support.manual import recipe
from tests.support.training import at, in_child, sigkill, train


@pytest.fixture
def mirror(tmp_path):
    """A function that runs both commands of the recipe, in `cluster` and then in `laptop`."""
    port = free_port()
    (tmp_path / "rclone.conf").write_text(
        f"[s3]\ntype = s3\nprovider = Other\nendpoint = http://127.0.0.1:{port}\n"
        "access_key_id = test\nsecret_access_key = test\n"
    )
    environment = {"PATH": os.environ["PATH"], "RCLONE_CONFIG": str(tmp_path / "rclone.conf")}

    def copy():
        for line, machine in zip(recipe("A job mirrored", "sh"), ("cluster", "laptop")):
            (tmp_path / machine).mkdir(exist_ok=True)
            subprocess.run(line, shell=True, cwd=tmp_path / machine, env=environment, check=True)

    with running("-m", "moto.server", "--host", "127.0.0.1", "--port", port):
        wait_for_port(port)
        yield copy


def test_the_board_of_a_mirror_follows_a_kill_and_a_resume(mirror, tmp_path):
    job, copy = tmp_path / "cluster/experiments/job", tmp_path / "laptop/experiments"
    assert in_child(
        lambda: train(job, 20, chainer_tb.TensorboardReport(), at(9, sigkill), snapshot=4)
    )
    with chainer_tb.launch(copy, port=0) as server:
        for stop, status in ((None, "unfinished"), (6, "finished"), (12, "finished")):
            if stop:
                train(job, stop, resume=4)
            mirror()
            eventually(lambda: Board(server.url).scalars("job"), scalars(job / "tb"))
            row = chainer_tb.compare(copy).iloc[0]
            assert (row["status"], row["detail"][:10]) == (status, "" if stop else "last write")
    assert not list(copy.glob("job/snapshot_*"))


def test_a_run_is_copied_while_it_grows(mirror, tmp_path):
    run, done = "experiments/job/tb", threading.Event()

    def write():
        step = 1
        while not done.wait(0.001):
            step += 1
            writer.write({"loss": step}, step)

    with chainer_tb.Writer(tmp_path / "cluster" / run) as writer:
        writer.write({"loss": 1}, 1)
        thread = threading.Thread(target=write)
        thread.start()
        try:
            mirror()
        finally:
            done.set()
            thread.join()
    whole, part = (scalars(tmp_path / machine / run)["loss"] for machine in ("cluster", "laptop"))
    assert 0 < len(part) < len(whole) and part == whole[: len(part)]
    mirror()
    assert scalars(tmp_path / "laptop" / run)["loss"] == whole
