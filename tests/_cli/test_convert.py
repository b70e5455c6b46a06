import json
import os
import pty
import shutil
import signal
import subprocess
import sys

from chainer_tb import TensorboardReport
from chainer_tb._cli.console import Console
from chainer_tb._cli.convert import Converter
from chainer_tb._cli.main import parse

import pytest

from tests.support.board import eventually, serve
from tests.support.children import child_env
from tests.support.command import convert, counts, entries, running, write_log
from tests.support.events import (
    accumulator,
    assert_exact,
    charts,
    curves_of,
    event_files,
    loaded_scalars,
    read_events,
    scalars,
    scalars_in,
    set_aside,
    tree,
)
from tests.support.training import log_of, train


def test_a_converted_log_has_the_curves_and_overlays_of_the_extension(out, tmp_path):
    train(out, 9, validate=True)
    copy = write_log(tmp_path / "copy" / "log", (out / "log").read_bytes())
    assert convert(copy) == (0, counts(converted=1), [])
    assert scalars(copy.parent / "tb") == scalars(out / "tb")
    assert charts(copy.parent / "tb") == charts(out / "tb") != {}
    assert read_events(copy.parent / "tb")[-1].wall_time == pytest.approx(
        copy.stat().st_mtime, abs=1e-3
    )


def test_a_second_run_changes_nothing_even_after_a_move(out, tmp_path):
    write_log(out / "log", entries(1, 2))
    write_log(out / "args", '{"lr": 0.1}')
    convert(out)
    moved = tmp_path / "moved"
    out.rename(moved)
    before = tree(moved)
    assert convert(moved) == (0, counts(unchanged=1), [])
    assert tree(moved) == before


def test_a_log_that_grew_is_extended_and_one_that_went_back_is_rewound(out):
    live = accumulator(out / "tb")
    for log, files in [
        (entries(1, 2), 1),
        (entries(1, 2, 3, 4), 1),
        (entries(1, 2) + entries(3, offset=5), 2),
        (entries(1), 3),
        (entries(1, 2, 3), 4),
    ]:
        write_log(out / "log", log)
        assert convert(out).summary == counts(converted=1)
        assert_exact(out / "tb", log)
        assert loaded_scalars(live) == curves_of(log)
        assert len(event_files(out / "tb")) == files
    assert [step for step, _ in scalars_in(set_aside(out / "tb"))["epoch"]] == [3, 4, 2, 3]


def test_a_conversion_that_was_killed_is_completed(out):
    convert(write_log(out / "log", entries(1, 2, 3)))
    (path,) = event_files(out / "tb")
    os.truncate(path, path.stat().st_size - 7)
    convert(out)
    assert_exact(out / "tb", entries(1, 2, 3))
    assert len(event_files(out / "tb")) == 2


def test_out_mirrors_the_tree_and_sources_are_untouched(out, tmp_path):
    for name in ("a/x", "b"):
        write_log(out / name / "log", entries(2, 4))
    before = tree(out)
    done = convert(
        out / "a", out / "b", "--out", tmp_path / "runs", "--entries", "main/*", "--step", "epoch"
    )
    assert done == (0, counts(converted=2), [])
    assert tree(out) == before
    for name in ("a/x", "b"):
        assert scalars(tmp_path / "runs" / name / "tb") == {"main/loss": [(1, 0.5), (2, 0.25)]}


def test_an_unwritable_destination_names_the_way_out(out):
    write_log(out / "log", entries(1))
    (out / "tb").touch()
    status, _, (problem,) = convert(out)
    assert status == 1 and "--out" in problem


def test_several_logs_in_a_folder_are_separate_runs_that_keep_their_names(out):
    write_log(out / "a.json", entries(1))
    write_log(out / "args.json", '{"lr": 1}')
    assert convert(out, "--log-name", "*.json").summary == counts(converted=1)
    write_log(out / "b.json", entries(2))
    write_log(out / "log", entries(3))
    write_log(out / "logx1y2z3_4" / "log.json", entries(3, 4))  # Left by a killed LogReport.
    done = convert(out, "--log-name", "*.json", "--log-name", "log")
    assert done == (0, counts(converted=2, unchanged=1), [])
    for name, iteration in (("tb", 1), ("tb-b.json", 2), ("tb-log", 3)):
        assert_exact(out / name, entries(iteration))


def test_a_folder_with_subfolders_is_not_taken_for_the_temporary_one_of_a_log_report(out):
    write_log(out / "train", entries(1))
    write_log(out / "train_lr0.001" / "log.json", entries(2))
    (out / "train_lr0.001" / "snapshots").mkdir()
    assert convert(out, "--log-name", "log.json").summary == counts(converted=1)


@pytest.mark.parametrize("name", ["tb", "events", "."])
def test_a_folder_that_a_training_run_wrote_is_left_alone(out, name):
    train(out, 3, TensorboardReport(tensorboard_out=name))
    before = tree(out)
    assert convert(out)[:2] == (0, counts(skipped=1))
    assert tree(out) == before


def test_another_writers_events_are_left_alone(out):
    write_log(out / "log", entries(1))
    write_log(out / "tb" / "events.out.tfevents.1.host", "theirs")
    assert convert(out)[:2] == (0, counts(skipped=1))


def test_a_job_can_take_over_a_converted_folder(out):
    train(out, 4, TensorboardReport(enabled=False), snapshot=2)
    convert(out)
    assert_exact(out / "tb", log_of(train(out, 5, resume=2)))
    assert convert(out).summary == counts(skipped=1)


def test_args_become_hyperparameters(out, loader):
    for name, file, lr in (("a", "args", 9), ("a", "args", 1), ("b", "args.json", 2)):
        write_log(out / name / "log", entries(1))
        write_log(out / name / file, json.dumps({"opt": {"lr": lr}}).encode("utf-16"))
        convert(out)
    with serve(out, loader) as board:
        expected = {"a/tb": {"opt.lr": 1}, "b/tb": {"opt.lr": 2}}
        eventually(lambda: {run: row["hparams"] for run, row in board.hparams().items()}, expected)
        eventually(lambda: board.scalars("a/tb"), curves_of(entries(1)))


@pytest.mark.parametrize("args", ["--lr 1", "[1]", '{"a":' * 5000], ids=range(3))
def test_bad_args_cost_a_warning_and_not_the_curves(out, args):
    write_log(out / "args", args)
    status, _, (problem,) = convert(write_log(out / "log", entries(1)))
    assert status == 0 and "no hyperparameters" in problem
    assert_exact(out / "tb", entries(1))


def test_a_later_pass_reads_only_what_changed_and_waits_for_a_rewrite(out):
    same, rewritten = (write_log(out / name / "log", entries(1, 2)) for name in "ab")
    converter = Converter(parse(["convert", str(out)]), Console())
    converter.convert_changed()
    shutil.rmtree(same.parent / "tb")
    write_log(rewritten, json.dumps(entries(1, 2))[:-9])
    converter.convert_changed()
    assert not (same.parent / "tb").exists()
    assert_exact(rewritten.parent / "tb", entries(1, 2))


@pytest.mark.slow
def test_follow_keeps_up_with_jobs_and_new_folders(out):
    def shows(name, log):
        write_log(out / name / "log", log)
        eventually((out / name / "tb").exists)
        eventually(lambda: loaded_scalars(accumulator(out / name / "tb")), curves_of(log))

    out.mkdir()
    with running("-m", "chainer_tb", "convert", out, "--follow") as (process, output):
        shows("a", entries(1))
        shows("a", entries(1, 2))
        shows("b", entries(5))
        eventually(lambda: "b/log ->" in output())
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
        assert output().splitlines()[-1] == counts(converted=2)


@pytest.mark.slow
def test_a_terminal_shows_progress(out):
    for name in "ab":
        write_log(out / name / "log", entries(1))
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "chainer_tb", "convert", "."]
    subprocess.run(command, stderr=terminal, cwd=out, env=child_env(), check=True)
    assert b"[2/2] b/log" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
