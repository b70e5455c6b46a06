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
from . import child

_START_SECONDS = 120
_STOP_SECONDS = 5

_ENVIRONMENT = {
    # Otherwise its Google libraries may look for a cloud metadata server.
    "NO_GCE_CHECK": "true",
    # gRPC would ask `http_proxy` even for the data server.
    "no_grpc_proxy": "localhost",
}


class Setup(NamedTuple):
    """What our plugin needs to know."""

    folders: list[str]
    #: The deepest folder that holds them all.
    root: str
    #: An open page loads itself again when this changes.
    version: str
    #: It is empty if the board is open to all.
    token: str


class PortBusyError(RuntimeError):
    pass


class Process:
    """Starts TensorBoard with `flags`. If we are killed, it removes the folder `scratch`.

    Attributes:
        is_fast: Whether it loads through its data server, as far as that is up to us.
    """

    #: A restart happens on a thread, and a worker that was forked meanwhile would keep its pipes.
    starting = threading.RLock()

    def __init__(
        self, flags: Sequence[str], host: str, port: int, scratch: str, is_fast: bool, setup: Setup
    ) -> None:
        self._port, self.is_fast = port, is_fast
        self._url = self._last_said = ""
        self._answered = threading.Event()
        with Process.starting:
            self._process = subprocess.Popen(
                [sys.executable, child.__file__, *flags],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **_ENVIRONMENT},
                # Interrupting a notebook cell should not stop the server.
                start_new_session=True,
            )
            assert self._process.stdin is not None
            self._lifeline = self._process.stdin
            after_fork(self._lifeline, lambda lifeline: lifeline.close())
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        # Other users can see arguments, and a list of folders may be too long for one.
        home = str(Path(__file__).parents[3])
        first_line = json.dumps([home, scratch, host, port, is_fast, setup._asdict()]) + "\n"
        with contextlib.suppress(OSError):  # `wait_for_url` says why it has ended.
            self._lifeline.write(first_line.encode())

    def wait_for_url(self) -> str:
        """It lacks the token."""
        self._answered.wait(_START_SECONDS)
        if self._url:
            return self._url
        if self._last_said == child.PORT_IN_USE:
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
                    self.is_fast &= self._last_said != child.NO_DATA_SERVER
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
