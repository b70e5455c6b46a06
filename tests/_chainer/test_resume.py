import itertools
import os
import shutil
import socket
import sys
import time
import warnings

from chainer_tb import ChainerTBWarning, TensorboardReport, Text

import numpy as np
import pytest
from chainer.training import extensions, triggers
from tensorboardX import SummaryWriter

from tests.support.board import eventually, serve
from tests.support.events import (
    assert_exact,
    curves_of,
    event_files,
    history_files,
    read_events,
    scalars,
    scalars_in,
    set_aside,
    steps,
    tree,
)
from tests.support.training import (
    CHAINER,
    at,
    in_child,
    load,
    log_file,
    log_of,
    make_trainer,
    needs,
    reporter,
    save,
    saved,
    sigkill,
    throw,
    train,
)


def with_text(**options):
    return TensorboardReport(**options), reporter(lambda i: {"text": Text(i)})


@pytest.mark.parametrize(("resume", "stop"), [(9, 14), (3, 14), (3, 5), (9, 9), (3, 3)])
def test_resume_after_sigkill(out, resume, stop):
    assert in_child(
        lambda: train(out, 20, TensorboardReport(), at(11, sigkill), snapshot=3, validate=True)
    )
    trainer = train(out, stop, resume=resume, seed=1, validate=True)
    assert_exact(out / "tb", log_of(trainer))


@pytest.mark.parametrize("stop", [6, 10])
@needs(CHAINER >= 7, "autoload")
def test_autoload(out, stop):
    def run(stop):
        trainer = make_trainer(out, stop, *with_text())
        trainer.extend(extensions.snapshot(autoload=True), trigger=(6, "iteration"))
        trainer.run()
        return trainer

    run(8)
    assert_exact(out / "tb", log_of(run(stop)))
    assert steps(out / "tb", "text") == list(range(1, stop + 1))
    assert [step for step, _ in scalars_in(set_aside(out / "tb"))["epoch"]] == [7, 8]


def test_what_leaves_the_charts_is_set_aside_and_one_line_says_where(out, capsys):
    first = log_of(train(out, 6, snapshot=4))
    assert capsys.readouterr().err == ""
    train(out, 4, resume=4)
    assert scalars_in(set_aside(out / "tb")) == curves_of(first[4:])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(str(out / "tb" / "set-aside" / "0001"))
    train(out, 4, resume=4)
    assert capsys.readouterr().err == ""


def test_an_abandoned_branch_comes_back_whole(out):
    train(out, 9, *with_text(), snapshot=9)
    shutil.copy(out / "snapshot_iter_9", out / "snapshot_iter_kept")
    train(out, 7, *with_text(), snapshot=2, seed=1)
    train(out, 12, *with_text(), resume=2, seed=2)
    assert_exact(out / "tb", log_of(train(out, 10, *with_text(), resume="kept")))
    assert steps(out / "tb", "text") == list(range(1, 11))
    assert_exact(out / "tb", log_of(train(out, 6, *with_text(), resume=6)))
    assert steps(out / "tb", "text") == list(range(1, 7))


def test_an_abandoned_branch_gets_its_curves_back_without_the_set_aside_files(out):
    train(out, 8, *with_text(), snapshot=4, validate=True)
    train(out, 6, *with_text(), resume=4, seed=1, validate=True)
    shutil.rmtree(out / "tb" / "set-aside")
    assert_exact(out / "tb", log_of(train(out, 9, *with_text(), resume=8, validate=True)))
    assert steps(out / "tb", "text") == [1, 2, 3, 4, 9]


@pytest.mark.parametrize("case", ["other folder", "emptied", "added later"])
def test_the_whole_history_is_rebuilt_with_its_wall_times(out, case):
    first = at(0, print) if case == "added later" else TensorboardReport()
    train(out, 6, first, snapshot=4)
    shutil.rmtree(out / "tb", ignore_errors=True)
    folder = out / "other" if case == "other folder" else out
    trainer = make_trainer(folder, 4, TensorboardReport(triggers={Text: (2, "epoch")}))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        load(trainer, 4, out).run()
    assert_exact(folder / "tb", log_of(trainer))
    times = [e.wall_time for e in read_events(folder / "tb") if scalars_in([e])]
    assert np.diff(times) == pytest.approx(
        np.diff([e["elapsed_time"] for e in log_of(trainer)]), abs=1e-5
    )


def test_a_fresh_run_in_a_used_folder_shows_only_itself(out):
    first = log_of(train(out, 8, validate=True))
    assert_exact(out / "tb", log_of(train(out, 3, seed=1)))
    assert scalars_in(set_aside(out / "tb")) == curves_of(first)


@pytest.mark.parametrize("torn", [1, 5, 60, 125])
@pytest.mark.parametrize("stop", [4, 6])
def test_a_torn_last_record(out, torn, stop):
    train(out, stop, snapshot=4)
    (path,) = history_files(out / "tb")
    os.truncate(path, path.stat().st_size - torn)
    assert_exact(out / "tb", log_of(train(out, 7, resume=4)))
    assert not list(out.glob("tb/set-aside/*/*.damaged"))


def test_damage_in_the_middle_is_mended_and_kept(out):
    train(out, 8, snapshot=8)
    (path,) = history_files(out / "tb")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert_exact(out / "tb", log_of(train(out, 9, resume=8)))
    (damaged,) = out.glob("tb/set-aside/*/*.damaged")
    assert path.read_bytes() + damaged.read_bytes() == data


@pytest.mark.parametrize("clock", [(2e9, 2e9, 2e9), (2e9, 1e9, 5.0)], ids=["stopped", "back"])
def test_file_names_rise_whatever_the_clock_and_host(out, monkeypatch, clock):
    for number, now in enumerate(clock):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        monkeypatch.setattr(socket, "gethostname", ["z.example", "m/[tfevents]", ""][number].strip)
        trainer = train(out, 3 * number + 4, snapshot=3, resume=3 * number or None)
    assert_exact(out / "tb", log_of(trainer))


@pytest.mark.slow
def test_a_crash_at_any_file_operation_of_a_resume(tmp_path):
    start = tmp_path / "start"
    train(start, 8, *with_text(hparams={"a": 1}), snapshot=4)
    train(start, 6, *with_text(), resume=4, seed=1)
    before = scalars_in(read_events(start / "tb") + set_aside(start / "tb"))["main/loss"]

    def resume_and_die(out, count):
        def before(frame, event, function):
            if event == "c_call" and function in operations and next(calls) == count:
                sigkill()

        calls = itertools.count(1)
        operations = (open, os.open, os.replace, os.ftruncate, os.mkdir, os.unlink, os.fsync)
        trainer = load(make_trainer(out, 8, *with_text(hparams={"a": 2})), 8)
        sys.setprofile(before)
        trainer.run()

    for count in itertools.count(1):
        out = shutil.copytree(start, tmp_path / str(count))
        if not in_child(lambda: resume_and_die(out, count)):  # noqa: B023
            break
        assert_exact(out / "tb", log_of(train(out, 9, *with_text(), resume=8)))
        assert steps(out / "tb", "text") == list(range(1, 10))
        everywhere = scalars_in(read_events(out / "tb") + set_aside(out / "tb"))
        assert set(before) <= set(everywhere["main/loss"])
    assert count > 15


def test_files_of_others_are_never_touched(out):
    with SummaryWriter(str(out / "tb")) as writer:
        writer.add_scalar("theirs", 1, 1)
    for name in ("config.json", "projector_config.pbtxt", "notes.txt"):
        (out / "tb" / name).write_text("# mine")
    before = tree(out / "tb")
    for options in ({"hparams": {"a": 1}}, {}):
        with pytest.warns(ChainerTBWarning, match="another writer|not ours"):
            train(out, 2, TensorboardReport(**options))
    assert before.items() <= tree(out / "tb").items()
    assert event_files(out / "tb")[0] in before


@pytest.mark.parametrize("options", [{"step": "epoch"}, {"entries": "main/loss"}])
def test_changed_settings_redraw_the_curves_and_keep_the_rest(out, options):
    train(out, 8, *with_text(), log=4, snapshot=8)
    log = log_of(train(out, 12, *with_text(**options), log=4, resume=8))
    expected = curves_of(log, options.get("step", "iteration"))
    assert scalars(out / "tb") == {
        k: v for k, v in expected.items() if k == options.get("entries", k)
    }
    assert steps(out / "tb", "text") == list(range(1, 13))


def test_an_unregistered_log_report_resumes_in_mid_window(out):
    def run(stop, **options):
        log = extensions.LogReport(trigger=(4, "iteration"))
        trainer = make_trainer(out, stop, log=None, snapshot=6)
        trainer.extend(TensorboardReport(log_report=log), trigger=(5, "iteration"))
        (load(trainer, 6) if options else trainer).run()
        return log.log

    whole, resumed = run(8), run(8, resume=True)
    assert [e["iteration"] for e in resumed] == [4, 8]
    if CHAINER >= 5:  # Before, a LogReport loads its running sums as integers.
        assert [e["main/loss"] for e in resumed] == pytest.approx([e["main/loss"] for e in whole])
    assert_exact(out / "tb", resumed)


@pytest.mark.parametrize(
    "trigger",
    [
        lambda: triggers.ManualScheduleTrigger(2, "iteration"),
        pytest.param(lambda: triggers.OnceTrigger(), marks=needs(CHAINER >= 6, "OnceTrigger")),
    ],
)
def test_a_trigger_that_has_finished_still_resumes(out, trigger):
    for seed in (0, 1):
        trainer = make_trainer(out, 7 - seed, snapshot=4, seed=seed)
        trainer.extend(TensorboardReport(), trigger=trigger())
        (load(trainer, 4) if seed else trainer).run()
    assert_exact(out / "tb", log_of(trainer))


def test_a_snapshot_that_runs_before_the_log_report(out):
    trainer = make_trainer(out, 7, TensorboardReport())
    trainer.extend(extensions.snapshot(), trigger=(4, "iteration"), priority=150)
    trainer.run()
    assert_exact(out / "tb", log_of(train(out, 6, resume=4)))


@needs(CHAINER >= 6, "snapshot_on_error")
def test_a_snapshot_on_error(out):
    snapshot = extensions.snapshot(snapshot_on_error=True)
    with pytest.raises(KeyError):
        train(out, 9, TensorboardReport(), snapshot, at(3, lambda: throw(KeyError), priority=50))
    assert_exact(out / "tb", log_of(train(out, 6, resume=3)))


def test_a_roll_back_in_the_middle_of_training(out):
    once = iter([True])
    trainer = make_trainer(out, 9, *with_text(), snapshot=4)
    trainer.extend(at(7, lambda: next(once, False) and load(trainer, 4)))
    trainer.run()
    assert_exact(out / "tb", log_of(trainer))
    assert steps(out / "tb", "text") == list(range(1, 10))


def test_a_snapshot_of_a_newer_format_is_refused(out):
    trainer = train(out, 2)
    state = saved(trainer)
    assert state["extensions/TensorboardReport/format_version"] == 1
    state["extensions/TensorboardReport/format_version"] = 2
    save(out / "snapshot_iter_2", state)
    with pytest.raises(RuntimeError, match=r"version 2.*Upgrade"):
        train(out, 4, resume=2)


def test_a_real_tensorboard_is_exact_both_live_and_newly_started(out, loader):
    def killed(stop, **options):
        more = TensorboardReport(), at(stop, sigkill)
        assert in_child(lambda: train(out, 99, *more, snapshot=5, validate=True, **options))
        return curves_of(log_file(out))

    expected = killed(17)
    with serve(out, loader) as live:
        eventually(live.scalars, expected)
        shutil.copy(out / "snapshot_iter_15", out / "snapshot_iter_kept")
        eventually(live.scalars, killed(9, resume=5, seed=1))
        eventually(live.scalars, killed(18, resume="kept", seed=2))
        eventually(live.scalars, killed(13, seed=3))
        expected = killed(11, resume=10, seed=4)
        with serve(out, loader) as new:
            eventually(new.scalars, expected)


def test_a_resume_that_follows_another_log_redraws_the_curves(out):
    def run(name, **options):
        dense = extensions.LogReport(trigger=(1, "iteration"), log_name=None)
        trainer = make_trainer(out, 6, TensorboardReport(log_report=name), log=2, snapshot=4)
        trainer.extend(dense, name="dense")
        (load(trainer, 4) if options else trainer).run()
        return dense.log

    run("LogReport")
    assert_exact(out / "tb", run("dense", resume=True))
