"""Which run each Trainer writes under chainer-tb run."""

import shutil
import subprocess
import sys

import chainer_tb

import pytest

from tests.support.board import eventually
from tests.support.children import child_env
from tests.support.command import RUN, run_script, running, script_in
from tests.support.events import scalars, scalars_in, set_aside, steps
from tests.support.training import train


def lengths(out):
    """The number of iterations in each run."""
    return {run.name: len(steps(run, "epoch")) for run in out.glob("tb*")}


@pytest.mark.slow
def test_a_script_that_is_run_again_replaces_its_only_run(out):
    for stop in 3, 2:
        said = run_script(out, f"make_trainer(out, {stop}).run()")
    assert lengths(out) == {"tb": 2} and "run is" not in said
    assert len(scalars_in(set_aside(out / "tb"))["epoch"]) == 3
    assert not list(out.glob("tb/.chainer_tb.launch*"))


def test_a_study_keeps_every_trial_and_a_later_launch_goes_on(out):
    said = run_script(out, "for each in [make_trainer(out, n) for n in (1, 2, 3)]: each.run()")
    assert [line.rpartition("/")[2] for line in said.splitlines()] == ["tb-2", "tb-3"]
    shutil.rmtree(out / "tb-2")
    run_script(out, "make_trainer(out, 4).run()")
    assert lengths(out) == {"tb": 1, "tb-3": 3, "tb-4": 4}
    assert not list(out.glob("*/set-aside"))


@pytest.mark.parametrize("together", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_child_processes_get_a_run_each(out, together):
    code = f"""
import multiprocessing
fork = multiprocessing.get_context("fork")
gate = fork.Barrier(6 if {together} else 1)
def job(stop):
    trainer = make_trainer(out, stop)
    gate.wait()
    trainer.run()
jobs = [fork.Process(target=job, args=[stop]) for stop in range(1, 7)]
for each in jobs:
    each.start()
    {together} or each.join()
assert not any(each.join() or each.exitcode for each in jobs)
"""
    assert "no Trainer" not in run_script(out, code)
    assert sorted(lengths(out)) == ["tb", "tb-2", "tb-3", "tb-4", "tb-5", "tb-6"]
    assert sorted(lengths(out).values()) == [1, 2, 3, 4, 5, 6]


@pytest.mark.slow
def test_a_snapshot_goes_back_to_its_own_run(out):
    code = """
for name, stop in ("a", 3), ("b", 4), ("c", 5):
    trainer = make_trainer(out, stop)
    snapshot = extensions.snapshot(filename=name + "{.updater.iteration}")
    trainer.extend(snapshot, trigger=(2, "iteration"))
    trainer.run()
"""
    run_script(out, code)
    code = """
for name, stop in ("b2", 7), ("a2", 6):
    trainer = make_trainer(out, stop)
    load = lambda trainer: chainer.serializers.load_npz(f"{out}/{name}", trainer)
    if name == "b2":
        load(trainer)
    else:  # As with autoload, after our extension is initialised.
        late = chainer.training.make_extension(priority=-100, initializer=load, trigger=bool)
        trainer.extend(late(lambda trainer: None))
    trainer.run()
"""
    run_script(out, code)
    assert lengths(out) == {"tb": 6, "tb-2": 7, "tb-3": 5}
    assert len(scalars_in(set_aside(out / "tb-2"))["epoch"]) == 2


@pytest.mark.slow
def test_a_launch_between_two_trials_keeps_its_first(out):
    script = script_in(out, "make_trainer(out, 1).run()\nprint('waiting')\ninput()")
    with running(*RUN, script, stdin=subprocess.PIPE) as (process, output):
        eventually(lambda: "waiting" in output())
        run_script(out, "make_trainer(out, 2).run()")
        process.communicate(b"\n")
    assert lengths(out) == {"tb": 1, "tb-2": 2}


@pytest.mark.slow
@pytest.mark.parametrize("resume", ["", "load(trainer, 2)"])
def test_a_run_that_another_process_holds_is_left_alone(out, resume):
    train(out, 2, snapshot=2)
    with chainer_tb.Writer(out / "tb") as writer:
        writer.write({"score": 1}, 1)
        run_script(out, f"trainer = make_trainer(out, 3, snapshot=2)\n{resume}\ntrainer.run()")
    assert lengths(out) == {"tb": 2, "tb-2": 3}


@pytest.mark.slow
def test_the_scripts_own_writers_and_reports_keep_their_folders(out):
    code = """
import chainer_tb, tensorboardX
writers = {"open": chainer_tb.SummaryWriter, "closed": chainer_tb.SummaryWriter}
for name, kind in {**writers, "foreign": tensorboardX.SummaryWriter}.items():
    writer = kind(f"{out}/{name}/tb")
    writer.add_scalar("own", 1, 1)
    name == "open" or writer.close()
    make_trainer(f"{out}/{name}", 2).run()
make_trainer(f"{out}/report", 1, chainer_tb.TensorboardReport()).run()
make_trainer(f"{out}/report", 2).run()
"""
    run_script(out, code)
    for name in "open", "closed", "foreign":
        assert scalars(out / name / "tb") == {"own": [(1, 1)]}
        assert lengths(out / name)["tb-2"] == 2
    assert lengths(out / "report") == {"tb": 1, "tb-2": 2}


@pytest.mark.slow
def test_a_folder_that_cannot_be_made_costs_a_warning(out):
    out.mkdir()
    (out / "tb").write_text("a file of the script's")
    said = run_script(out, "make_trainer(out, 2, snapshot=1).run()")
    assert said.count("ChainerTBWarning") == 1 and (out / "snapshot_iter_2").exists()


@pytest.mark.slow
def test_launches_of_one_trial_each_make_a_study(out):
    for seed in 0, 0, 1, 2:  # The seed changes the learning rate.
        run_script(out, f"make_trainer(out, {seed + 1}, seed={seed}).run()")
    assert lengths(out) == {"tb": 1, "tb-2": 2, "tb-3": 3}


@pytest.mark.slow
def test_a_model_whose_size_is_known_only_after_an_update(out):
    for width, stop in (2, 1), (2, 2), (3, 3):
        run_script(out, f"make_trainer(out, {stop}, net=L.Linear(None, {width}), snapshot=1).run()")
    assert lengths(out) == {"tb": 2, "tb-2": 3}
    assert len((out / "tb-2" / "snapshots.chainer_tb.jsonl").read_text().strip().split("\n")) == 3


@pytest.mark.slow
def test_a_trial_that_fails_to_start_has_its_own_row(out):
    code = """
make_trainer(out, 1).run()
with contextlib.suppress(AttributeError):
    make_trainer(out, 1, extensions.ExponentialShift("alpha", 0.5), seed=100).run()
"""
    run_script(out, code)
    rows = chainer_tb.compare(out)[["status", "Trainer.main.lr"]]
    assert rows.to_numpy().tolist() == [["finished", 0.1], ["failed", 0.2]]


@pytest.mark.slow
def test_a_launch_in_another_container_replaces_a_run_only_once_it_is_let_go(out):
    container = "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"
    if not shutil.which("unshare") or subprocess.call([*container, "true"]):
        pytest.skip("needs unshare")

    def launch(stop):
        script = script_in(out, f"make_trainer(out, {stop}).run()")
        subprocess.run([*container, sys.executable, *RUN, script], env=child_env(), check=True)

    script = script_in(out, "make_trainer(out, 1).run()\nprint('waiting')\ninput()")
    with running(*RUN, script, stdin=subprocess.PIPE) as (process, output):
        eventually(lambda: "waiting" in output())
        launch(2)
        process.communicate(b"\n")
    assert lengths(out) == {"tb": 1, "tb-2": 2}
    shutil.rmtree(out / "tb-2")
    launch(3)
    assert lengths(out) == {"tb": 3}
