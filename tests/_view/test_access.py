"""Only its owner can open a board, and it holds every run whatever the limits of the system."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import chainer_tb
from chainer_tb._view.server.access import token_for

import psutil
import pytest

from tests.support.board import Board, eventually, get
from tests.support.children import child_env
from tests.support.command import running
from tests.support.training import train

SERVE = """
import resource, sys, time, chainer_tb
if sys.argv[2:]:
    resource.setrlimit(resource.RLIMIT_NOFILE, tuple(map(int, sys.argv[2:])))
print(chainer_tb.launch(sys.argv[1], port=0).url, flush=True)
time.sleep(600)
"""
#: A user who is not root, and the same on a system that allows no namespaces.
AS_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
NO_MORE = 'echo 0 > /proc/sys/user/max_net_namespaces && exec "$0" "$@"'
WITHOUT_NAMESPACES = ["unshare", "--map-root-user", "sh", "-c", NO_MORE]


def works(prefix):
    found = shutil.which(prefix[0])
    return found and not subprocess.run([*prefix, "true"], capture_output=True).returncode


def url_in(output):
    return eventually(lambda: re.search(r"http://\S+/\w{32}/", output()))[0]


def loader_of(board):
    return "fast" if "Grpc" in board.get("environment")["debug"]["data_provider"] else "slow"


def open_ports(process):
    """Those on which a process and its children listen, and which answer from here."""
    ports = set()
    for each in psutil.Process(process.pid).children(recursive=True):
        sockets = {os.readlink(link) for link in Path(f"/proc/{each.pid}/fd").iterdir()}
        for table in (*Path("/proc/net").glob("tcp*"), *Path(f"/proc/{each.pid}/net").glob("tcp*")):
            rows = [line.split() for line in table.read_text().splitlines()[1:]]
            listening = [row for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
            ports.update(int(row[1].rpartition(":")[2], 16) for row in listening)
    answering = set()
    for port in ports:
        with contextlib.suppress(OSError), socket.create_connection(("localhost", port)):
            answering.add(port)
    return answering


def test_without_the_token_the_port_only_says_where_the_link_is(out):
    train(out / "private_project", 2)
    with chainer_tb.launch(out, port=0) as server:
        address, token = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/(\w{32})/", server.url).groups()
        eventually(lambda: Board(server.url).get("runs"), ["private_project"])
        paths = ["/", "/data/runs", "/data/plugin/runs/table", "//data/runs", "/%ff/data/runs"]
        paths += [f"/{token[:-1]}/data/runs", f"/{token}0/data/runs", "/experiment/1/data/runs"]
        ((status, line),) = {get(address + path) for path in paths}
        assert status == 403 and line.count(b"\n") == 1 and b"terminal" in line
        assert get(f"{address}/{token}")[0] == 200
        assert f'<iframe src="{server.url}"' in server._repr_html_()
    assert server._repr_html_() is None


@pytest.mark.slow
def test_the_token_can_be_turned_off(out):
    out.mkdir()
    with running("-m", "chainer_tb", "view", out, "--port", 0, "--no-token") as (_, output):
        url = eventually(lambda: re.search(r"(http://127\.0\.0\.1:\d+/) ", output()))[1]
        assert Board(url).get("runs") == []
    with pytest.raises(TypeError, match="token must be True or False"):
        chainer_tb.launch(out, token="mine")


def test_the_token_is_that_of_a_user_and_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "me"))
    monkeypatch.chdir(tmp_path)
    token, key = token_for([Path("a")]), tmp_path / "me" / "chainer_tb" / "key"
    assert token == token_for([tmp_path / "b" / ".." / "a"]) != token_for([Path("b")])
    assert key.stat().st_mode & 0o777 == 0o600
    key.chmod(0o644)  # Anyone may have read it, so it is replaced.
    assert token != token_for([Path("a")]) == token_for([Path("a")])
    assert key.stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("XDG_STATE_HOME", str(key))  # Nothing can be kept there.
    assert token_for([Path("a")]) != token_for([Path("a")])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_token_is_in_no_argument_environment_or_file_that_others_can_read(out, tmp_path):
    train(out, 2)
    scratch, browser = tmp_path / "scratch", tmp_path / "browser"
    scratch.mkdir()
    browser.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\n')
    browser.chmod(0o755)
    env = child_env(TMPDIR=str(scratch), BROWSER=str(browser))
    with running("-m", "chainer_tb", "view", out, "--port", 0, env=env) as (process, output):
        token = url_in(output).split("/")[-2].encode()
        eventually(lambda: (tmp_path / "arguments").read_text())
        files = [path for path in tmp_path.glob("**/*") if path.is_file()]
        public = [path for path in files if path.stat().st_mode & 0o044]
        for child in psutil.Process(process.pid).children(recursive=True):
            public += [Path(f"/proc/{child.pid}/{name}") for name in ("cmdline", "environ")]
        assert len(public) > 5 and not [path for path in public if token in path.read_bytes()]


@pytest.mark.slow
@pytest.mark.parametrize(("prefix", "loader"), [(AS_USER, "fast"), (WITHOUT_NAMESPACES, "slow")])
def test_the_boards_port_is_the_only_one_and_a_proxy_is_not_asked(out, prefix, loader):
    if not works(prefix):
        pytest.skip("needs user namespaces")
    train(out / "a", 2)
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        env = child_env(http_proxy=f"http://127.0.0.1:{proxy.getsockname()[1]}", no_proxy="")
        words = [*prefix, sys.executable, "-c", SERVE, str(out)]
        with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True) as process:
            try:
                board = Board(url_in(process.stdout.readline))
                eventually(lambda: len(board.scalars("a")["main/loss"]), 2)
                assert loader_of(board) == loader
                assert open_ports(process) == {int(re.search(r":(\d+)/", board.url)[1])}
            finally:
                process.kill()


@pytest.mark.slow
@pytest.mark.parametrize(("hard", "count"), [(4096, 300), (1024, 2000)])
def test_every_run_has_its_curves_with_more_event_files_than_may_be_open(
    out, tmp_path, hard, count
):
    with chainer_tb.Writer(tmp_path / "sweep" / "0", hparams={"lr": 1}) as writer:
        writer.write({"loss": 1}, 1)
    for number in range(1, count):
        shutil.copytree(tmp_path / "sweep" / "0", tmp_path / "sweep" / str(number))
    with running("-c", SERVE, out, 256, hard) as (_, output):
        board = Board(url_in(output))
        first = loader_of(board)
        (tmp_path / "sweep").rename(out)
        eventually(lambda: sum(map(len, board.get("plugin/scalars/tags").values())), count, 120)
        is_over = 2 * count > hard
        assert loader_of(board) == ("slow" if is_over else first)
        if first == "fast":
            assert ("shows all runs, but through its slower loader" in output()) == is_over
