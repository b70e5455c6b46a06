import csv
import io
import os
import random
import shutil
import subprocess
import sys

import chainer_tb

import numpy as np
import pandas
import pytest
import tensorboardX
from tensorboardX.proto.event_pb2 import Event, SessionLog

from tests.support.board import eventually, serve
from tests.support.children import ROOT, child_env
from tests.support.command import command, convert, entries, on_terminal, write_log
from tests.support.events import curves_of, event_files, record, scalars, tree
from tests.support.training import at, caught, log_of, reporter, train


def curves(table):
    return {
        tag: list(zip(rows["step"], rows["value"]))
        for tag, rows in table.groupby("tag", sort=False)
    }


def write(folder, stop=3, start=0):
    with chainer_tb.Writer(folder) as writer:
        for step in range(start, stop):
            writer.write({"loss": step / 2}, step)


def test_a_resumed_run_with_pictures_reads_as_its_log(out):
    pictures = reporter(lambda step: {"picture": chainer_tb.Image(np.eye(4))})
    train(out, 30, chainer_tb.TensorboardReport(), pictures, snapshot=20, validate=True)
    log = log_of(train(out, 25, resume=20, validate=True, seed=1))
    before = tree(out)
    for path in (out, out / "tb", str(out), [out, out / "tb"], out.parent, out / "log"):
        table = chainer_tb.read(path)
        assert curves(table) == curves_of(log) and set(table["run"]) == {"result"}
    assert list(table) == ["run", "tag", "step", "wall_time", "value"]
    assert [dtype.name for dtype in table.dtypes[2:]] == ["int64", "float64", "float64"]
    assert list(curves(table)) == sorted(curves_of(log))
    assert tree(out) == before


def test_a_live_run_is_read(out):
    found = []
    train(out, 5, chainer_tb.TensorboardReport(), at(4, lambda: found.append(chainer_tb.read(out))))
    assert [step for step, _ in curves(found[0])["epoch"]][:3] == [1, 2, 3]


def test_entries_select_and_a_typo_is_named(out):
    train(out, 4, validate=True)
    assert set(chainer_tb.read(out, "*/loss")["tag"]) == {"main/loss", "validation/main/loss"}
    with caught() as messages:
        table = chainer_tb.read(out, ["main/los"])
    assert table.shape == (0, 5) and len(messages) == 1 and "'main/loss'" in messages[0]


def test_a_log_reads_as_its_conversion_does_even_once_that_is_out_of_date(out):
    log = write_log(out / "log", entries(*range(1, 40)))
    os.utime(log, (1e9, 1e9))
    table = chainer_tb.read(out)
    assert curves(table) == curves_of(entries(*range(1, 40))) and list(tree(out)) == [log]
    convert(out)
    assert chainer_tb.read(out).equals(table)
    write_log(log, entries(1, 2))
    assert curves(chainer_tb.read(out)) == curves_of(entries(1, 2))


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        ("tb tb-2", ["result", "result (2)"]),
        ("a/tb b/c/tb b/d/events e", ["a", "b/c", "b/d/events", "e"]),
        ("a/tb a/tb/sub", ["a", "a/sub"]),
        ("a/tb a/eval", ["a/eval", "a/tb"]),
        ("tb result/tb", ["result/tb", "tb"]),
        (". sub", ["result", "result/sub"]),
    ],
)
def test_runs_are_named_after_their_result_folders(out, folders, names):
    for folder in folders.split():
        write(out / folder)
    (out / "circle").symlink_to(out)
    assert list(chainer_tb.read(out)["run"].unique()) == names


def test_only_the_given_paths_are_read_and_a_link_is_followed(tmp_path):
    for name in ("a", "b", "elsewhere/c"):
        write(tmp_path / name / "tb")
    assert set(chainer_tb.read([tmp_path / "a", tmp_path / "b" / "tb"])["run"]) == {"a", "b"}
    (tmp_path / "a" / "linked").symlink_to(tmp_path / "elsewhere" / "c")
    assert set(chainer_tb.read(tmp_path / "a")["run"]) == {"a", "linked"}
    assert len(chainer_tb.read(event_files(tmp_path / "b" / "tb")[-1])) == 3


def test_a_restart_of_tensorboardx_replaces_the_later_points(out):
    for number, (purge, steps) in enumerate([(None, range(40)), (20, range(20, 25))]):
        writer = tensorboardX.SummaryWriter(str(out / str(number)), purge_step=purge)
        if purge and tensorboardX.__version__ in ("1.8", "1.9"):  # These forget their marker.
            start = SessionLog(status=SessionLog.START)
            writer.file_writer.add_event(Event(step=purge, session_log=start))
        for step in steps:
            writer.add_scalar("loss", number, step)
        writer.add_scalar("rare", number, steps[-1])
        writer.close()
        for path in event_files(out / str(number)):
            path.rename(out / f"events.out.tfevents.{number}")
    assert curves(chainer_tb.read(out)) == {
        "loss": [(step, float(step >= 20)) for step in range(25)],
        "rare": [(24, 1)],
    }


def test_restarts_read_as_a_real_tensorboard_shows_them(out):
    draw = random.Random(0)
    for run in range(30):
        for start in range(draw.randint(1, 4)):
            step = draw.randint(0, 30)
            events = [Event(file_version="brain.Event:2")]
            if draw.random() < 0.5:
                events.append(Event(step=step, session_log=SessionLog(status=SessionLog.START)))
            for _ in range(draw.randint(1, 40)):
                step = max(0, step + draw.choice([1] * 12 + [0, 3, -4]))
                tags = ["accuracy", *(["rare"] if draw.random() < 0.2 else [])]
                values = [{"tag": tag, "simple_value": draw.random()} for tag in tags]
                events.append(Event(wall_time=1, step=step, summary={"value": values}))
            data = b"".join(record(event.SerializeToString()) for event in events)
            write_log(out / str(run) / f"events.out.tfevents.{start}", data)
    found = {run: curves(rows) for run, rows in chainer_tb.read(out).groupby("run")}
    with serve(out) as board:
        eventually(lambda: {run: board.scalars(run) for run in found}, found)
    best = {run: max(value for _, value in found[run]["accuracy"]) for run in found}
    assert dict(chainer_tb.compare(out)[["run", "best"]].to_numpy()) == best and len(best) == 30


@pytest.mark.parametrize("writer", ["pytorch", "tensorflow"])
def test_files_of_pytorch_and_tensorflow_are_read(writer):
    """tests/data/foreign/README.md says how they were made."""
    table = chainer_tb.read(ROOT / "tests" / "data" / "foreign" / writer)
    expected = [(step, step / 4 + 100 * (step >= 20)) for step in range(40)]
    # TensorFlow's `double` does not say that it is a scalar, so TensorBoard does not show it.
    tags = ["loss", "tensor", *(["double"] if writer == "pytorch" else [])]
    assert curves(table) == dict.fromkeys(tags, expected)


@pytest.mark.parametrize("sample", ["trained", "converted"])
def test_format_1_is_read(sample):
    folder = ROOT / "tests" / "data" / "format-1" / sample
    assert curves(chainer_tb.read(folder / "tb")) == scalars(folder / "tb")


def test_a_torn_tail_is_ordinary_and_damage_is_named(out):
    write(out, 50)
    path = event_files(out)[-1]
    whole = path.read_bytes()
    size = whole.rindex(b"loss") - whole.rindex(b"loss", 0, -20)
    for cut in range(1, size + 1):
        path.write_bytes(whole[:-cut])
        assert list(chainer_tb.read(out)["step"]) == list(range(49))
    start = len(whole) - 10 * size
    for offset in range(size):
        damaged = bytearray(whole)
        damaged[start + offset] ^= 0x10
        path.write_bytes(damaged)
        with caught() as messages:
            steps = list(chainer_tb.read(out)["step"])
        assert steps == [*range(40), *(range(41, 50) if offset >= 12 else ())]
        assert len(messages) == 1 and f"{path} is damaged at byte {start}." in messages[0]


def test_the_hidden_file_of_an_rsync_is_not_read(out):
    write(out)
    path = event_files(out)[-1]
    shutil.copy(path, out / f".{path.name}.Xy12ab")
    assert len(chainer_tb.read(out)) == 3


def test_wrong_paths_and_bad_logs_name_the_cause(out):
    with pytest.raises(FileNotFoundError, match="result"):
        chainer_tb.read(out)
    assert command("export", out) == (1, "", [f"error: {out}: No such file or directory"])
    for wrong, error in (([], ValueError), (3, TypeError), ("s3://bucket", ValueError)):
        with pytest.raises(error, match="paths"):
            chainer_tb.read(wrong)
    out.mkdir()
    with caught() as messages:
        assert chainer_tb.read(out).shape == (0, 5)
        write_log(out / "good" / "log", entries(1))
        text = write_log(out / "text" / "log", "Starting up")
        numbers = write_log(out / "numbers" / "scores.txt", "1,2\n")
        broken = write_log(out / "broken" / "log", '[{"loss": 1} oops {"loss": 2}]')
        assert set(chainer_tb.read(out)["run"]) == {"good"}
    assert "no event file and no log" in messages[0] and f"{broken}: line 1" in messages[1]
    assert f"{numbers}: line 1" in messages[2] and "column names" in messages[2]
    assert f"{text}: line 1" in messages[3] and len(messages) == 4
    with pytest.raises(ValueError, match="line 1"):
        chainer_tb.read(broken)


def test_without_pandas_one_line_says_what_to_install_and_the_commands_work(out, monkeypatch):
    write(out)
    monkeypatch.setitem(sys.modules, "pandas", None)
    for function in (chainer_tb.read, chainer_tb.compare):
        with pytest.raises(ImportError, match=r"^[^\n]*chainer-tb\[pandas\][^\n]*$"):
            function(out)
    assert command("export", out)[0] == command("compare", out)[0] == 0


def test_export_prints_the_same_table(out):
    train(out / "a", 8, validate=True)
    write_log(out / "b" / "log", [{"iteration": 1, 'a,"b"\né': -1e-30, "c": float("nan")}])
    status, output, problems = command("export", out)
    exported = pandas.read_csv(io.StringIO(output), float_precision="round_trip")
    assert (status, problems) == (0, []) and exported.equals(chainer_tb.read(out))
    assert len(command("export", out, "--entries", "c")[1].splitlines()) == 2


@pytest.mark.slow
def test_export_gives_a_terminal_no_control_characters_and_no_progress_bar(out):
    for run in "ab":
        write_log(out / run / "log", [{"iteration": 1, "a\x1b[2J\x9b": 1}])
    shown = on_terminal("export", out)
    assert "a\\x1b[2J\\x9b" in shown and "".join(shown.split()).isprintable()


@pytest.mark.slow
def test_export_keeps_text_as_text_in_utf_8_and_minds_its_output(out):
    log = [{"iteration": i, "=猫()": -1.5} for i in range(20_000)]
    write_log(out / "@run" / "log", log)
    words = [sys.executable, "-m", "chainer_tb", "export", str(out)]
    options = {"env": child_env(PYTHONIOENCODING="ascii"), "stderr": subprocess.PIPE}
    with subprocess.Popen(words, stdout=subprocess.PIPE, **options) as process:
        _, row = csv.reader(process.stdout.readline().decode() for _ in range(2))
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert (row[0], row[1], row[4]) == ("'@run", "'=猫()", "-1.5")
    with open("/dev/full", "w") as full:
        done = subprocess.run(words, stdout=full, **options)
    assert (done.returncode, done.stderr) == (1, b"error: the output: No space left on device\n")
