"""What `launch` and `view` serve, asked of a real TensorBoard."""

import shutil
import subprocess
import sys

import chainer_tb

import numpy as np
import pytest

from tests.support.board import Board, eventually
from tests.support.children import child_env
from tests.support.command import command, entries, processes_naming, running, write_log
from tests.support.events import curves_of
from tests.support.training import log_of, throw, train

USUAL = ["validation/main/accuracy", "main/loss", "validation/main/loss", "main/accuracy"]


@pytest.mark.slow
def test_several_paths_are_served_under_the_names_of_their_result_folders(tmp_path):
    for name in ("a", "other", "tree/b"):
        log = log_of(train(tmp_path / name, 4, validate=True))
    with chainer_tb.launch([tmp_path / "a", tmp_path / "tree"], port=0) as server:
        board = Board(server.url)
        assert server.url.endswith("/")
        assert board.pins() == USUAL
        eventually(lambda: board.scalars("tree/b"), curves_of(log))
        train(tmp_path / "tree" / "b" / "later", 1)
        eventually(lambda: sorted(board.get("runs")), ["a", "tree/b/later", "tree/b/tb"])
        assert set(chainer_tb.read([tmp_path / "a", tmp_path / "tree"])["run"]) == set(
            board.get("runs")
        )
    assert (tmp_path / "a" / "tb").is_dir()


@pytest.mark.slow
def test_view_names_a_mirrored_run_after_its_result_folder(out, tmp_path):
    write_log(out / "log", [{"iteration": 1, "epoch": 0, "reward": 2}])
    words = "view", out, "--out", tmp_path / "mirror", "--port", 0, "--samples", "scalars=5"
    with running("-m", "chainer_tb", *words) as (_, output):
        board = Board(eventually(lambda: output().split(" is at ")[1]).split()[0])
        assert board.pins() == ["reward"]
        eventually(lambda: board.get("runs"), ["result"])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("rsync"), reason="needs rsync")
def test_a_copy_that_rsync_replaces_stays_right_across_a_resume(out, tmp_path):
    with chainer_tb.launch(tmp_path / "copy", port=0) as server:
        board = Board(server.url)

        def copy_and_see(expected):
            subprocess.run(["rsync", "-a", f"{out}/", str(tmp_path / "copy")], check=True)
            eventually(lambda: board.scalars("copy"), expected)

        with chainer_tb.Writer(out / "tb") as writer:
            for stop in (2, 8):
                for step in range(3 if stop == 8 else 1, stop + 1):
                    writer.write({"loss": step}, step)
                copy_and_see({"loss": [(step, step) for step in range(1, stop + 1)]})
            writer.write({"rare": 1}, 8)
        with chainer_tb.Writer(out / "tb") as writer:
            writer.write({"loss": 0}, 5)
        copy_and_see({"loss": [(1, 1), (2, 2), (3, 3), (4, 4), (5, 0)]})
        assert server.url == board.url
    eventually(lambda: processes_naming(tmp_path), [])


@pytest.mark.slow
def test_a_run_that_only_grows_is_followed_without_a_restart(out):
    with chainer_tb.Writer(out) as writer:
        writer.write({"loss": 1}, 1)
        with chainer_tb.launch(out, port=0) as server:
            board, processes = Board(server.url), processes_naming(out)
            for step in (2, 3, 4):
                writer.write({"points": chainer_tb.Embedding(np.eye(3)), "loss": 1}, step)
                eventually(lambda: len(board.scalars("result")["loss"]), step)
            assert len(board.get("plugin/projector/info", run="result")["embeddings"]) == 3
            assert processes_naming(out) == processes


@pytest.mark.parametrize(("samples", "count"), [(None, 50), ({"images": 7}, 7)])
def test_pictures_are_all_served_and_the_projector_is_there_at_once(out, samples, count):
    with chainer_tb.Writer(out / "tb") as writer:
        writer.write({"points": chainer_tb.Embedding(np.eye(3))}, 0)
        for step in range(2000):
            picture = {"picture": chainer_tb.Image(np.eye(2))} if step < 50 else {}
            writer.write({"loss": 1, **picture}, step)
    with chainer_tb.launch(out, port=0, samples=samples) as server:
        board = Board(server.url)
        assert board.get("plugins_listing")["projector"]["enabled"]
        assert len(board.raw("plugin/projector/tensor", run="result", name="points:00000")) == 36
        eventually(lambda: len(board.scalars("result")["loss"]), 2000)
        assert len(board.get("plugin/images/images", run="result", tag="picture")) == count


@pytest.mark.parametrize("samples", ["image=5", "images=0", "images", "images=-1,audio=2"])
def test_wrong_samples_are_refused(out, samples):
    with pytest.raises(SystemExit, match="2"):
        command("view", out, "--samples", samples)
    with pytest.raises(TypeError, match="samples must be a dict"):
        chainer_tb.launch(out, samples=samples)


@pytest.mark.slow
def test_without_links_the_folder_itself_is_served(out, monkeypatch):
    monkeypatch.setattr("pathlib.Path.symlink_to", lambda *_, **__: throw(PermissionError()))
    write_log(out / "log", entries(1, 2))
    command("convert", out)
    with chainer_tb.launch(out, port=0) as server:
        eventually(Board(server.url).scalars, curves_of(entries(1, 2)))


OWNER = """
import os, sys, time, warnings, chainer_tb
warnings.simplefilter("ignore", DeprecationWarning)  # From Python 3.12, about the fork below.
sys.executable = sys.argv[1]
server = chainer_tb.launch(os.environ["SERVED"], port=0)
if os.fork() == 0:
    os.read(0, 1)  # A worker that outlives us.
    os._exit(0)
print(server.url, flush=True)
time.sleep(600)
"""


@pytest.mark.slow
def test_the_server_starts_through_a_launcher_and_ends_with_its_killed_owner(out, tmp_path):
    launcher = write_log(tmp_path / "launcher", f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    options = {"env": child_env(SERVED=str(out)), "stdin": subprocess.PIPE}
    with running("-c", OWNER, launcher, **options) as (owner, output), owner.stdin:
        board = Board(eventually(lambda: output().strip()))
        assert board.get("runs") == [] and len(processes_naming(out)) == 2
        owner.kill()
        eventually(lambda: processes_naming(out), [])
