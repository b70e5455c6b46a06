"""One TensorBoard process, which lives no longer than this one."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, NamedTuple, Sequence

from ..._base.process_hooks import after_fork

_START_SECONDS = 120
_STOP_SECONDS = 5

# The end of stdin says that the owner has gone. Its process id cannot, because the Python of a
# Windows venv is a launcher that stands between. A byte first says that it only wants a stop.
_PROGRAM = """
import json, os, shutil, signal, sys, threading, time
sys.path = [folder for folder in sys.path if folder]
home, scratch, setup = json.loads(sys.stdin.buffer.raw.readline())
def watch():
    if not os.read(0, 1):
        shutil.rmtree(scratch, ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)  # It tidies up, and its data server ends with it.
    time.sleep(3)
    os._exit(0)
threading.Thread(target=watch, daemon=True).start()
if home not in sys.path:
    sys.path.insert(0, home)
# tensorboardX 1.8 defines this message under TensorBoard's name, and protobuf allows only one.
from tensorboard.plugins.mesh import plugin_data_pb2
sys.modules["tensorboardX.proto.plugin_mesh_pb2"] = plugin_data_pb2
from chainer_tb._view.server import board
board.main(board.Setup(*setup))
"""


class Setup(NamedTuple):
    """What our plugin needs to know."""

    folders: list[str]
    #: The deepest folder that holds them all.
    root: str
    #: An open page loads itself again when this changes.
    version: str


class PortBusyError(RuntimeError):
    pass


class Process:
    """Starts TensorBoard with `flags`. If we are killed, it removes the folder `scratch`."""

    #: A restart happens on a thread, and a worker that was forked meanwhile would keep its pipes.
    starting = threading.RLock()

    def __init__(self, flags: Sequence[str], port: int, scratch: str, setup: Setup) -> None:
        self._port = port
        self._url = self._last_said = ""
        self._answered = threading.Event()
        with Process.starting:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *flags, f"--port={port}"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                # Otherwise its Google libraries may look for a cloud metadata server.
                env={**os.environ, "NO_GCE_CHECK": "true"},
                # Interrupting a notebook cell should not stop the server.
                start_new_session=True,
            )
            assert self._process.stdin is not None
            self._lifeline = self._process.stdin
            after_fork(self._lifeline, lambda lifeline: lifeline.close())
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        # A list of folders may be too long for an argument.
        first_line = json.dumps([str(Path(__file__).parents[3]), scratch, setup]) + "\n"
        with contextlib.suppress(OSError):  # `wait_for_url` says why it has ended.
            self._lifeline.write(first_line.encode())

    def wait_for_url(self) -> str:
        self._answered.wait(_START_SECONDS)
        if self._url:
            return self._url
        if "in use" in self._last_said:  # The wording depends on the version of Werkzeug.
            raise PortBusyError(f"Port {self._port} is in use. Choose another, or give none.")
        raise RuntimeError(f"TensorBoard did not start: {self._last_said or 'it gave no reason'}")

    def is_running(self) -> bool:
        return self._listener.is_alive()

    def stop(self) -> None:
        """Returns once the port is free."""
        with contextlib.suppress(OSError, ValueError), self._lifeline:
            self._lifeline.write(b".")
        self._listener.join(_STOP_SECONDS)
        self._process.kill()
        self._process.wait()

    def _listen(self) -> None:
        """Reads to the end, because a full pipe would stall the server."""
        pipe: IO[bytes] = self._process.stdout  # type: ignore[assignment]
        with io.TextIOWrapper(pipe, "utf-8", "replace") as output:
            for line in output:
                if not self._url and line.strip():
                    self._last_said = line.strip()
                    found = re.match(r"TensorBoard \S+ at (http://\S+)", line)
                    if found:
                        self._url = found[1]
                        self._answered.set()
        self._answered.set()


if sys.platform != "win32":
    os.register_at_fork(
        before=lambda: Process.starting.acquire(),
        after_in_parent=lambda: Process.starting.release(),
        after_in_child=lambda: setattr(Process, "starting", threading.RLock()),
    )
