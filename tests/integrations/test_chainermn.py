import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests._chainer.test_destinations import numbers
from tests.support.board import eventually
from tests.support.children import ROOT, child_env
from tests.support.command import RUN, script_in
from tests.support.events import assert_exact, curves_of, scalars, steps
from tests.support.training import log_file

MPIRUN = "mpirun -n 2 --oversubscribe --mca btl self,tcp"
LOOPBACK = "--mca btl_tcp_if_include lo --mca oob_tcp_if_include lo"


def mpirun(*args, program=sys.executable):
    return subprocess.Popen(
        [*MPIRUN.split(), *LOOPBACK.split(), program, *map(str, args)], env=child_env()
    )


@pytest.mark.parametrize(("mode", "writer"), [("same script", 0), ("alone", 0), ("override", 1)])
def test_one_rank_writes_and_statistics_cover_both(out, mode, writer):
    assert mpirun(Path(__file__).with_name("ranks.py"), out, mode).wait(120) == 0
    writing, silent = out / str(writer), out / str(1 - writer)
    assert_exact_but_norms(writing)
    assert sorted(path.name for path in silent.iterdir()) == ["log", "seen"]
    assert json.loads((writing / "seen").read_text()) == [2, 8, ["allreduce_obj"] * 2]
    assert json.loads((silent / "seen").read_text()) == [0, 0, ["allreduce_obj"] * 2]
    for folder in (writing, silent):
        for key, values in (("x", [5, 6, 7, 8, 15, 16, 17, 18]), ("one", [5, 6, 7, 8])):
            found = [log_file(folder)[1][f"{key}/{name}"] for name in ("mean", "std", "min", "max")]
            assert found == pytest.approx(
                [np.mean(values), np.std(values), min(values), max(values)]
            )


def test_separate_jobs_of_an_unedited_script_each_write(out):
    script = ROOT / "tests" / "scripts" / "train.py"
    command = '"$0" -m chainer_tb run "$1" --out "$2/$OMPI_COMM_WORLD_RANK"'
    assert mpirun("-c", command, sys.executable, script, out, program="sh").wait(120) == 0
    for rank in "01":
        assert_exact(out / rank / "tb", log_file(out / rank))


def test_of_an_unedited_script_with_a_multi_node_optimizer_rank_0_writes(out):
    code = """
import chainermn
comm = chainermn.create_communicator("naive")
optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.SGD(), comm)
batches = chainer.iterators.SerialIterator(dataset(), 2)
updater = chainer.training.StandardUpdater(batches, optimizer.setup(L.Classifier(Net())))
folder = f"{out}/{comm.rank}"
chainer.training.Trainer(updater, (2, "epoch"), folder, [extensions.LogReport()]).run()
"""
    assert mpirun(*RUN, script_in(out, code)).wait(120) == 0
    assert_exact(out / "0" / "tb", log_file(out / "0"))
    assert log_file(out / "1") and not (out / "1" / "tb").exists()


def assert_exact_but_norms(folder):
    assert {k: v for k, v in scalars(folder / "tb").items() if "norm" not in k} == curves_of(
        log_file(folder)
    )
    assert numbers(folder / "progress.csv") == log_file(folder)


def test_the_example_killed_and_resumed_through_the_checkpointer(out):
    script = ROOT / "examples" / "train_mnist_mpi.py"
    job = mpirun(script, "--out", out, "--epoch", 1000)
    try:
        eventually((out / "mnist.1.60").exists, seconds=120)
    finally:
        for rank in subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(job.pid)]).split():
            os.kill(int(rank), signal.SIGKILL)
        assert job.wait(60) != 0
    before = log_file(out)
    epochs = len(before) + 2
    assert mpirun(script, "--out", out, "--epoch", epochs).wait(180) == 0
    log = log_file(out)
    assert log[:2] == before[:2]
    assert steps(out / "tb", "main/loss/std") == [20 * epoch for epoch in range(1, epochs + 1)]
    assert_exact(out / "tb", log)
    assert numbers(out / "progress.csv") == log
