"""The chainer-tb command, and the log files that it reads."""

import contextlib
import io
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from chainer_tb._cli.main import main

import pytest

from tests.support.children import child_env, python

RUN = "-m", "chainer_tb", "run"


class Done(NamedTuple):
    status: int
    summary: str
    problems: list


def command(*args):
    """The status, the output and the lines of stderr."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, args)))
    return status, out.getvalue(), err.getvalue().splitlines()


def on_terminal(*args, until=None):
    """What the command shows on a terminal. Ctrl-C ends it once `until(shown)` is true."""
    ours, theirs = pty.openpty()
    words, shown = [sys.executable, "-m", "chainer_tb", *map(str, args)], b""
    environment = child_env(COLUMNS="100", LINES="12")
    with subprocess.Popen(words, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", 0) as terminal:
            for part in iter(lambda: terminal.read(4096), b""):
                shown += part
                if until and until(shown.decode(errors="replace")):
                    until = process.send_signal(signal.SIGINT)
    assert process.returncode in (0, 130), shown
    return shown.decode()


def convert(*args):
    status, output, problems = command("convert", *args)
    return Done(status, output.splitlines()[-1], problems)


def counts(converted=0, unchanged=0, skipped=0, failed=0):
    return f"{converted} converted, {unchanged} unchanged, {skipped} skipped, {failed} failed"


def entries(*iterations, offset=0):
    return [
        {
            "main/loss": 1 / i + offset,
            "val/loss é": -i / 4,
            "epoch": i // 2,
            "iteration": i,
            "elapsed_time": i / 2,
        }
        for i in iterations
    ]


def write_log(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = json.dumps(content, indent=4) if isinstance(content, list) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def script_in(out, code):
    """Saves `code` beside `out`. It can use `out`, and the names of tests.support.training."""
    head = f"import chainer\nfrom tests.support.training import *\nout = {str(out)!r}\n"
    return write_log(out.parent / "script.py", head + code)


def run_script(out, code, *flags, arguments=()):
    """Runs `code` under chainer-tb run, and returns what it printed to stderr."""
    return python(*RUN, *flags, script_in(out, code), *arguments, cwd=out.parent).stderr


@contextlib.contextmanager
def running(*args, **options):
    """Yields a Python process, and a function that gives what it has printed."""
    with tempfile.NamedTemporaryFile() as output:
        command = [sys.executable, *map(str, args)]
        options.setdefault("env", child_env(BROWSER="", DISPLAY="", WAYLAND_DISPLAY=""))
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        try:
            yield process, Path(output.name).read_text
        finally:
            process.send_signal(signal.SIGKILL)
            process.wait()


def processes_naming(path):
    """The ids of the live processes that have `path` among their arguments."""
    if not shutil.which("ps"):
        pytest.skip("needs ps, to look for processes that were left behind")
    listing = subprocess.check_output(["ps", "-eww", "-o", "pid,args"], text=True, errors="replace")
    return [int(line.split()[0]) for line in listing.splitlines() if str(path) in line]
