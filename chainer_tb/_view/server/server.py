"""`launch`, and the handle that it returns."""

from __future__ import annotations

import atexit
import contextlib
import http.client
import importlib.util
import json
import os
import sys
import threading
import time
import urllib.parse
import urllib.request
import uuid
import webbrowser
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from ..._base.extras import how_to_install
from ..._base.files import local_paths
from ..._base.warnings import say
from .process import PortBusyError, Process, Setup
from .shelf import Change, Shelf

_DEFAULT_PORT = 6006
#: How many steps of a tag each dashboard gets. TensorBoard's first three are 1,000, 10 and 10.
SAMPLES = {
    "scalars": 10_000,
    "images": 200,
    "audio": 100,
    "histograms": 500,
    "text": 100,
    "mesh": 100,
    "pr_curves": 100,
}
_PROJECTOR_SECONDS = 10
#: The least time between restarts, as a multiple of the start-up time.
_UPTIME = 3
_REASONS = {
    Change.REMOVED: "because some of what it had read is gone, as after a resume. An open page "
    "comes back by itself.",
    Change.COPIED: "because a file was replaced by a copy. It does so after each such copy, and an "
    "open page comes back by itself.",
}


class Server:
    """A running TensorBoard, from `launch`.

    Attributes:
        url: Where it serves. The page opens on the losses and scores, unsmoothed.
    """

    def __init__(
        self,
        folders: Sequence[Path],
        label: str = "",
        *,
        host: str,
        port: int | None,
        open_browser: bool,
        samples: Mapping[str, int] | None,
    ) -> None:
        counts = ",".join(f"{name}={count}" for name, count in check_samples(samples).items())
        if importlib.util.find_spec("tensorboard") is None:
            raise ImportError(how_to_install("tensorboard"))
        self.url = ""
        self._version = uuid.uuid4().hex
        self._owner = os.getpid()
        self._process: Process | None = None
        self._is_closed = threading.Event()
        self._lock = threading.RLock()
        self._shelf = shelf = Shelf(folders, label)
        self._flags = [f"--logdir={shelf.logdir}", f"--window_title={shelf.root}"]
        self._flags += [f"--host={host}", f"--samples_per_plugin={counts}"]
        atexit.register(self.close)
        try:
            shelf.update()
            try:
                self._start(_DEFAULT_PORT if port is None else port)
            except PortBusyError:
                if port is not None:
                    raise
                self._start(0)
        except BaseException:
            self.close()
            raise
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        # Without a display, `webbrowser` would start a text browser that takes over the terminal.
        has_display = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
        if open_browser and (has_display or sys.platform in ("darwin", "win32")):
            threading.Thread(target=webbrowser.open, args=[self.url], daemon=True).start()

    def close(self) -> None:
        """Stops the server. It is safe to call this twice."""
        if os.getpid() != self._owner:
            return
        atexit.unregister(self.close)
        self._is_closed.set()
        with self._lock:
            if self._process is not None:
                self._process.stop()
            self._shelf.close()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<TensorBoard at {self.url}{'' if self._is_running() else ', closed'}>"

    def _is_running(self) -> bool:
        return not self._is_closed.is_set() and self._watcher.is_alive()

    def _start(self, port: int) -> None:
        began = time.monotonic()
        with self._lock:
            if self._is_closed.is_set():
                return
            if self._process is not None:
                self._process.stop()
            shelf = self._shelf
            setup = Setup(list(map(str, shelf.folders)), str(shelf.root), self._version)
            self._process = Process(self._flags, port, str(shelf.scratch), setup)
        self.url = self._process.wait_for_url()
        now = time.monotonic()
        self._restart_at = now + _UPTIME * (now - began)
        self._has_projector = False
        while self._lacks_projector() and time.monotonic() < now + _PROJECTOR_SECONDS:
            if self._is_closed.wait(0.1):
                return

    def _watch(self) -> None:
        """Restarts TensorBoard on its port when it can no longer follow the files."""
        change, pause, has_copies = Change.FOLLOWED, 1.0, False
        try:
            while not self._is_closed.wait(pause) and self._process and self._process.is_running():
                began = time.monotonic()
                with self._lock:
                    if self._is_closed.is_set():
                        return
                    change = max(change, self._shelf.update())
                # This may be a thread of the training process, and the tree may be large.
                pause = max(1.0, 20 * (time.monotonic() - began))
                if change is Change.FOLLOWED or began < self._restart_at:
                    self._lacks_projector()
                    continue
                if change is Change.REMOVED:
                    self._version = uuid.uuid4().hex
                self._start(urllib.parse.urlsplit(self.url).port or 80)
                # A mirror may replace files every minute, so only its first copy gets a message.
                needs_message = change is Change.REMOVED or not has_copies
                if needs_message and not self._is_closed.is_set():
                    say(f"TensorBoard at {self.url} has restarted, {_REASONS[change]}")
                change, has_copies = Change.FOLLOWED, has_copies or change is Change.COPIED
        except (OSError, RuntimeError) as error:
            if not self._is_closed.is_set():
                say(f"TensorBoard at {self.url} has stopped: {error}")
                self.close()

    def _lacks_projector(self) -> bool:
        """Asks. TensorBoard looks for embeddings only after it has answered that it has none."""
        if self._has_projector or not self._shelf.has_embeddings():
            return False
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError, ValueError, LookupError, http.client.HTTPException):  # noqa: SIM117
            with direct.open(f"{self.url}data/plugins_listing", timeout=5) as answer:
                self._has_projector = json.load(answer)["projector"]["enabled"]
        return not self._has_projector


def check_samples(samples: Mapping[str, int] | None) -> dict[str, int]:
    """The defaults, with `samples` over them."""
    if not (samples is None or isinstance(samples, Mapping)):
        raise TypeError(f"samples must be a dict such as {{'images': 500}}, not {samples!r:.60}.")
    for name, count in (samples or {}).items():
        if name not in SAMPLES:
            raise ValueError(f"samples takes {', '.join(SAMPLES)}, and not {name!r:.60}.")
        if type(count) is not int or not 0 < count < 2**31:
            raise ValueError(f"samples of {name} must be from 1 to {2**31 - 1}, not {count!r:.60}.")
    return {**SAMPLES, **(samples or {})}


def launch(
    logdir: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    open_browser: bool = False,
    samples: Mapping[str, int] | None = None,
) -> Server:
    """Starts TensorBoard on the runs under `logdir`, which need not exist yet.

    The server stops at `close()`, at the end of a ``with`` block, or when this process ends. It
    restarts by itself when a resume or a copy has changed files that it had read.

    Args:
        logdir: A result folder, a tree of them, or a list of those.
        host: The address to bind. TensorBoard has no login, so think before you widen it.
        port: The port. By default 6006, or a free one if that is busy. 0 takes a free one.
        open_browser: Opens the first page, where there is a display.
        samples: How many steps of a tag to serve, by dashboard, such as ``{"images": 500}``.

    Returns:
        A handle with `url` and `close()`.

    Example::

        with chainer_tb.launch("result") as board:
            print(board.url)
            trainer.run()
    """
    folders = local_paths(logdir, "logdir")
    return Server(folders, host=host, port=port, open_browser=open_browser, samples=samples)
