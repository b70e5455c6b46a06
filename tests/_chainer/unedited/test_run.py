"""chainer-tb run, and a loop written for tensorboardX."""

import json
import os
import pty
import signal
import sys

import numpy as np
import pytest

from tests._chainer.test_model_views import graph
from tests._cli.test_view import url_in
from tests.support.board import Board, eventually, serve
from tests.support.children import ROOT, child_env, python
from tests.support.command import RUN, processes_naming, running, script_in, write_log
from tests.support.events import assert_exact, curves_of, scalars, steps, tree
from tests.support.training import log_file

SCRIPTS = ROOT / "tests" / "scripts"
TRAIN = SCRIPTS / "train.py"
TRAINER = """
import chainer
from tests.support.training import make_trainer
"""


def plain(*args):
    """Plain Python. From 3.12, Chainer cannot be imported there without our help."""
    helped = "import sys, runpy, chainer_tb; runpy.run_path(sys.argv.pop(1), None, '__main__')"
    return python(*(["-c", helped] if sys.version_info >= (3, 12) else []), *args)


def test_an_unedited_script_killed_and_resumed_is_exact(out):
    killed = python(*RUN, TRAIN, "--out", out, "--stop", 99, "--die-at", 8, check=False)
    assert killed.returncode == -signal.SIGKILL
    flags = "--out", out, "--stop", 12, "--resume", "snapshot_iter_3", "--api-key", "not-a-real-key"
    python(*RUN, "--histograms", TRAIN, *flags)
    assert "main/predictor/W" in graph(out)
    assert steps(out / "tb", "main/predictor/W/grad") == [4, 8, 12]
    assert not any(b"not-a-real-key" in content for content, _ in tree(out).values())
    with serve(out) as board:
        expected = curves_of(log_file(out))
        eventually(lambda: {k: v for k, v in board.scalars().items() if "norm" not in k}, expected)
        eventually(lambda: board.hparams()["tb"]["hparams"]["stop"], 12)


@pytest.mark.slow
def test_a_tensorboardx_loop_killed_and_resumed_is_exact(out):
    python(SCRIPTS / "loop.py", out / "tb", 0, 14, "kill", check=False)
    python(SCRIPTS / "loop.py", out / "tb", 6, 12)
    with serve(out) as board:
        expected = {
            "loss": [(step, float(np.float32(1 / (step + 1)))) for step in range(12)],
            "accuracy/train": [(0, 3), (1, 7), (2, 11)],
            "accuracy/test": [(0, -3), (1, -7), (2, -11)],
        }
        eventually(board.scalars, expected)


@pytest.mark.slow
@pytest.mark.parametrize("log", ["LogReport", ""])
def test_snapshots_load_both_ways_and_the_weights_are_the_same(out, log):
    flags = TRAIN, "--out", out, "--log", log, "--stop", 12
    weights = plain(*flags).stdout
    done = python(
        *RUN, "--histograms", "--profile", "--non-finite", *flags, "--resume", "snapshot_iter_3"
    )
    assert done.stdout == weights and "not saved" not in done.stderr
    assert steps(out / "tb", "profile/ms/update") == [4, 8, 12]
    assert plain(*flags, "--resume", "snapshot_iter_9").stdout == weights
    assert python(*RUN, *flags, "--resume", "snapshot_iter_6").stdout == weights
    assert steps(out / "tb", "main/loss") == ([2, 4, 6, 8, 10, 12] if log else [4, 8, 12])
    assert (out / "log").exists() == bool(log)


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["fork", "spawn"])
def test_a_renamed_log_report_and_a_dataset_that_goes_to_workers(out, workers):
    done = python(*RUN, TRAIN, "--out", out, "--log", "history", "--workers", workers)
    assert_exact(out / "tb", log_file(out))
    assert "no Trainer" not in done.stderr


@pytest.mark.parametrize("way", [["folder/script.py"], ["-m", "folder.script"]])
@pytest.mark.parametrize("ending", ["sys.exit(7)", "1 / 0"])
def test_the_script_sees_what_python_gives_it(tmp_path, way, ending):
    code = f"""
import signal, sys
print(sys.argv, __name__, __file__, sys.path, sys.stdin.read(), "numpy" in sys.modules)
print(sys.modules["__main__"].__dict__ is globals(), [signal.getsignal(n) for n in (2, 13, 15)])
{ending}
"""
    write_log(tmp_path / "folder" / "script.py", code)
    words = *way, "--view", "--", "-h", "a b"
    options = {"cwd": tmp_path, "input": "typed", "check": False}
    theirs, ours = python(*words, **options), python(*RUN, *words, **options)
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
    lines = ours.stderr.splitlines()
    assert ending == "1 / 0" or "no Trainer ran" in lines.pop()
    assert lines == theirs.stderr.splitlines()


@pytest.mark.slow
def test_the_environment_is_read_when_the_script_imports_chainer(tmp_path):
    write_log(tmp_path / "site" / "sitecustomize.py", "print('their own')")
    code = "import os; os.environ['CHAINER_DEBUG'] = '1'; import chainer; print(chainer.is_debug())"
    script = write_log(tmp_path / "script.py", code)
    path = os.pathsep.join([str(tmp_path / "site"), str(ROOT)])
    with running(*RUN, script, env=child_env(PYTHONPATH=path)) as (process, output):
        assert process.wait(60) == 0
        assert output().splitlines()[:3] == ["their own", "their own", "True"]


@pytest.mark.parametrize(
    "given",
    ["trainer.extend(own)", "trainer = Trainer(trainer.updater, stop, 'result', [log, own])"],
)
@pytest.mark.slow
def test_a_script_with_its_own_report_is_left_to_it(tmp_path, given):
    code = f"""import chainer_tb{TRAINER}
own = chainer_tb.TensorboardReport("epoch", tensorboard_out="own")
trainer, Trainer, stop = make_trainer("result", 2), chainer.training.Trainer, (2, "iteration")
log = trainer.get_extension("LogReport")
{given}
trainer.run()
assert trainer.get_extension("TensorboardReport") is own
"""
    python(*RUN, write_log(tmp_path / "script.py", code), cwd=tmp_path)
    assert list(scalars(tmp_path / "result" / "own")) == ["epoch"]
    assert not (tmp_path / "result" / "tb").exists()


@pytest.mark.slow
def test_two_trainers_with_one_out_get_a_run_each(tmp_path):
    code = f"{TRAINER}for stop in (3, 2): make_trainer('result', stop).run()"
    python(*RUN, write_log(tmp_path / "script.py", code), cwd=tmp_path)
    assert [steps(tmp_path / "result" / run, "epoch") for run in ("tb", "tb-2")] == [
        [1, 2, 3],
        [1, 2],
    ]
    config = json.loads((tmp_path / "result" / "tb" / "config.json").read_text())
    assert list(config["hparams"]) == ["Trainer"] and config["git"] is None


@pytest.mark.slow
def test_another_rank_writes_a_run_unless_its_optimizer_works_with_rank_0(out):
    code = """
import types
make_trainer(f"{out}/separate", 3).run()
joint = make_trainer(f"{out}/joint", 3)
joint.updater.get_optimizer("main").communicator = types.SimpleNamespace(rank=1)
joint.run()
"""
    environment = child_env(OMPI_COMM_WORLD_RANK="1")
    with running(*RUN, "--view", script_in(out, code), env=environment) as (process, output):
        assert process.wait(60) == 0 and not output()
    assert [*out.glob("*/tb*")] == [out / "separate" / "tb"]
    assert scalars(out / "separate" / "tb") == curves_of(log_file(out / "separate"))


@pytest.mark.slow
@pytest.mark.parametrize("is_terminal", [True, False])
def test_view_serves_on_at_a_terminal_and_lets_a_batch_job_end(out, is_terminal):
    ends = pty.openpty() if is_terminal else os.pipe()[::-1]
    flags = "--view", "--port", 0, "--no-browser", TRAIN, "--out", out

    def hear_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with running(*RUN, *flags, stdin=ends[1], preexec_fn=hear_ctrl_c) as (process, output):
        board = Board(url_in(output))
        if is_terminal:
            eventually(lambda: "the script has ended" in output())
            eventually(lambda: board.scalars("result"), curves_of(log_file(out)))
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    for end in ends:
        os.close(end)
    assert json.loads((out / "tb" / "status.chainer_tb.json").read_text())["ended"] == "finished"
    eventually(lambda: processes_naming(out), [])
