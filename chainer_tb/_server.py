"""A TensorBoard server that lives no longer than its owner."""

from __future__ import annotations

import atexit
import importlib.util
import os
import re
import subprocess
import sys
import threading
import webbrowser
from typing import IO

from ._files import local_path

_DEFAULT_PORT = 6006
_START_SECONDS = 120

# TensorBoard, with a thread that ends it if the process that started it is killed. Its data
# server ends with it.
_PROGRAM = """
import os, sys, threading, time
sys.path = [folder for folder in sys.path if folder]
def watch(parent):
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)
threading.Thread(target=watch, args=[int(sys.argv.pop(1))], daemon=True).start()
from tensorboard.main import run_main
run_main()
"""


class _PortBusyError(RuntimeError):
    pass


class Server:
    """A running TensorBoard, from `launch`.

    Attributes:
        url: Where it serves.
    """

    def __init__(self, logdir: str, host: str, port: int) -> None:
        self.url = ""
        self._owner = os.getpid()
        self._said: list[str] = []
        self._answered = threading.Event()
        flags = [f"--logdir={logdir}", f"--host={host}", f"--port={port}"]
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, str(self._owner), *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            # Otherwise its Google libraries may look for a cloud metadata server.
            env={**os.environ, "NO_GCE_CHECK": "true"},
            # Interrupting a notebook cell should not stop the server.
            start_new_session=True,
        )
        atexit.register(self.close)
        threading.Thread(target=self._listen, args=[self._process.stdout], daemon=True).start()
        try:
            self._answered.wait(_START_SECONDS)
            if not self.url:
                cause = self._said[-1] if self._said else "it gave no reason"
                if "in use" in cause:  # The wording depends on the version of Werkzeug.
                    raise _PortBusyError(f"Port {port} is in use. Choose another, or give none.")
                raise RuntimeError(f"TensorBoard did not start: {cause}")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stops the server. It is safe to call this twice."""
        if os.getpid() != self._owner:
            return
        atexit.unregister(self.close)
        # TensorBoard tidies up on SIGTERM, and its data server ends with it.
        self._process.terminate()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<TensorBoard at {self.url}{'' if self._is_running() else ', closed'}>"

    def _is_running(self) -> bool:
        return self._process.poll() is None

    def _listen(self, output: IO[str]) -> None:
        """Reads to the end, because a full pipe would stall the server."""
        with output:
            for line in output:
                if not self.url and line.strip():
                    self._said.append(line.strip())
                    found = re.match(r"TensorBoard \S+ at (http://\S+)", line)
                    if found:
                        self.url = found[1]
                        self._answered.set()
        self._answered.set()


def launch(
    logdir: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    open_browser: bool = False,
) -> Server:
    """Starts TensorBoard on the runs under `logdir`, which need not exist yet.

    The server stops at `close()`, at the end of a ``with`` block, or when this process ends.

    Args:
        logdir: A result folder, or a tree of them.
        host: The address to bind. TensorBoard has no login, so think before you widen it.
        port: The port. By default 6006, or a free one if that is busy. 0 takes a free one.
        open_browser: Opens the URL, where there is a display.

    Returns:
        A handle with `url` and `close()`.

    Example::

        with chainer_tb.launch("result") as board:
            print(board.url)
            trainer.run()
    """
    folder = os.path.abspath(local_path(logdir, "logdir"))
    if importlib.util.find_spec("tensorboard") is None:
        raise ImportError(
            "TensorBoard is not installed. It comes with the extra chainer-tb[view], or with: "
            "pip install tensorboard"
        )
    try:
        server = Server(folder, host, _DEFAULT_PORT if port is None else port)
    except _PortBusyError:
        if port is not None:
            raise
        server = Server(folder, host, 0)
    # Without a display, `webbrowser` would start a text browser that takes over the terminal.
    has_display = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if open_browser and (has_display or sys.platform in ("darwin", "win32")):
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    return server
