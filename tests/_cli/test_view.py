import contextlib
import re
import signal
import socket
import sys

import chainer_tb

import pytest

from tests.support.board import Board, eventually
from tests.support.children import child_env
from tests.support.command import counts, entries, processes_naming, running, write_log
from tests.support.events import curves_of
from tests.support.training import in_child, train


@contextlib.contextmanager
def busy_port():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.listen()
        yield server.getsockname()[1]


def url_in(output):
    return eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+/\w+/", output()))[0]


@pytest.mark.slow
def test_launch_takes_a_free_port_when_the_default_is_busy_and_leaves_nothing(out, monkeypatch):
    with busy_port() as port:
        monkeypatch.setattr("chainer_tb._view.server.server._DEFAULT_PORT", port)
        with chainer_tb.launch(out) as server:
            assert server.url.startswith("http://127.0.0.1:") and f":{port}/" not in server.url
            in_child(server.close)
            assert Board(server.url).get("runs") == []
            assert processes_naming(out)
    server.close()
    eventually(lambda: processes_naming(out), [])


def test_a_chosen_port_that_is_busy_is_an_error(out):
    with busy_port() as port, pytest.raises(RuntimeError, match=f"Port {port} is in use"):
        chainer_tb.launch(out, port=port)
    eventually(lambda: processes_naming(out), [])


def test_a_missing_tensorboard_names_the_extra(out, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(ImportError, match=r"chainer-tb\[view\]"):
        chainer_tb.launch(out)


@pytest.mark.parametrize(
    ("names", "first"), [("", "There are no runs in {} yet."), ("ab", "Found 2 runs in {}.")]
)
@pytest.mark.slow
def test_view_says_how_many_runs_it_found_and_where_it_serves(out, names, first):
    out.mkdir()
    for name in names:
        train(out / name, 2)
    with running("-m", "chainer_tb", "view", out, "--port", 0) as (process, output):
        url = url_in(output)
        process.terminate()
        assert process.wait(30) == 0
        second = f"TensorBoard is at {url} (Ctrl-C stops it)"
        assert output().splitlines() == [first.format(out), second]


@pytest.mark.parametrize(
    "ending", [pytest.param(signal.SIGTERM, marks=pytest.mark.slow), signal.SIGKILL]
)
def test_view_converts_serves_follows_and_leaves_no_process(out, tmp_path, ending):
    write_log(out / "log", entries(1, 2))
    browser = write_log(
        tmp_path / "browser", f'#!/bin/sh\ncat "${{1#file://}}" > {tmp_path}/opened\n'
    )
    browser.chmod(0o755)
    flags = ["--no-browser"] * (ending == signal.SIGKILL)
    arguments = "-m", "chainer_tb", "view", out, "--port", 0, *flags
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with running(*arguments, env=child_env(BROWSER=str(browser), TMPDIR=str(scratch))) as (
        process,
        output,
    ):
        board = Board(url_in(output))
        eventually(lambda: board.scalars("result"), curves_of(entries(1, 2)))
        assert board.pins() == ["val/loss é", "main/loss"]
        if not flags:
            write_log(out / "log", entries(1, 2, 3))
            eventually(lambda: board.scalars("result"), curves_of(entries(1, 2, 3)))
        process.send_signal(ending)
        if process.wait(30) == 0:
            assert output().splitlines()[-1] == counts(converted=1)
        assert process.returncode == (-signal.SIGKILL if flags else 0)
        page = re.search(r"http\S+", output())[0]
    opened = [re.search('url=(.*)"', path.read_text())[1] for path in tmp_path.glob("opened")]
    assert opened == [page] * (not flags)
    eventually(lambda: list(scratch.glob("chainer_tb*")), [])
    eventually(lambda: processes_naming(out), [])
