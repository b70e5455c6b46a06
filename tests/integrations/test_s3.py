"""The manual's recipe for a mirror, with rclone and an S3 server on loopback."""

import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import chainer_tb

import chainer
import pytest
from chainer.training import extensions

from tests.support.board import Board, eventually, free_port, wait_for_port
from tests.support.command import running
from tests.support.events import assert_exact, scalars, steps
from tests.support.manual import recipe
from tests.support.training import (
    at,
    forked,
    in_child,
    log_of,
    make_trainer,
    reporter,
    sigkill,
    train,
)

SEND, FETCH, WATCH = range(3)


@pytest.fixture
def run_on(tmp_path):
    """A function that runs a sample of the recipe, in the folder that stands for a machine."""
    port = free_port()
    (tmp_path / "rclone.conf").write_text(
        f"[s3]\ntype = s3\nprovider = Other\nendpoint = http://127.0.0.1:{port}\n"
        "access_key_id = test\nsecret_access_key = test\n"
    )
    environment = {"PATH": os.environ["PATH"], "RCLONE_CONFIG": str(tmp_path / "rclone.conf")}

    def run(machine, sample, before=""):
        (tmp_path / machine).mkdir(exist_ok=True)
        script = before + recipe("A job mirrored", "sh")[sample]
        subprocess.run(["sh", "-ec", script], cwd=tmp_path / machine, env=environment, check=True)

    with running("-m", "moto.server", "--host", "127.0.0.1", "--port", port):
        wait_for_port(port)
        yield run


@pytest.fixture
def mirror(run_on):
    return lambda: (run_on("cluster", SEND), run_on("laptop", WATCH))


@pytest.mark.parametrize("name", ["snapshot_iter_{.updater.iteration}", "snapshot_latest"])
def test_a_new_machine_goes_on_exactly_though_the_job_overtook_the_copy(run_on, tmp_path, name):
    def job(machine, *more):
        texts = reporter(lambda step: {"text": chainer_tb.Text(step)})
        snapshot = extensions.snapshot(filename=name)
        out = tmp_path / machine / "experiments" / "job"
        trainer = make_trainer(out, 20, chainer_tb.TensorboardReport(), texts, *more)
        trainer.extend(snapshot, trigger=(4, "iteration"))
        return trainer

    def first_machine(ready):
        pause = at(9, lambda: (ready(), eventually((tmp_path / "events sent").exists)))
        stop = at(14, lambda: ((tmp_path / "trained on").touch(), time.sleep(600)))
        job("first", pause, stop).run()

    # Between the copy of the events and that of the snapshots, the job takes another snapshot.
    slowly = """rclone() {
        command rclone "$@"; touch "../events sent"
        until [ -e "../trained on" ]; do sleep 0.1; done
    }
    """
    with forked(first_machine):
        run_on("first", SEND, slowly)
    shutil.rmtree(tmp_path / "first")
    run_on("second", FETCH)
    trainer = job("second")
    latest = max(Path(trainer.out).glob("snapshot_*"), key=lambda path: path.stat().st_mtime)
    chainer.serializers.load_npz(latest, trainer)
    assert trainer.updater.iteration == 8
    trainer.run()
    run_on("second", SEND)
    run_on("laptop", WATCH)
    for machine in "second", "laptop":
        run = tmp_path / machine / "experiments" / "job" / "tb"
        assert_exact(run, log_of(trainer))
        assert steps(run, "text") == steps(run, "main/loss") == list(range(1, 21))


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
