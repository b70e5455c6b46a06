"""`launch`, and the handle that it returns."""

from __future__ import annotations

import atexit
import contextlib
import html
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
from ..._base.warnings import WarnOnce, say
from .access import token_for
from .child import max_open_files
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
#: The data server gets this many files for its own use, and for runs that have only just begun.
_SPARE_FILES = 100
#: Without the data server, more bytes of events than this take long enough to be worth a message.
_SLOW_BYTES = 10 << 20
_REASONS = {
    Change.REMOVED: "because some of what it had read is gone, as after a resume. An open page "
    "comes back by itself.",
    Change.COPIED: "because a file was replaced by a copy. It does so after each such copy, and an "
    "open page comes back by itself.",
}


class Server:
    """A running TensorBoard, from `launch`.

    Attributes:
        url: Where it serves. It includes the token, and ends in ``/``.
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
        token: bool,
    ) -> None:
        if token not in (True, False):
            raise TypeError("token must be True or False. The token itself cannot be chosen.")
        counts = ",".join(f"{name}={count}" for name, count in check_samples(samples).items())
        if importlib.util.find_spec("tensorboard") is None:
            raise ImportError(how_to_install("tensorboard"))
        self.url = ""
        #: The URL without the token, for messages that may end up in a log file.
        self._address = ""
        self._host, self._token = host, token_for(folders) if token else ""
        self._warn = WarnOnce(say)
        self._version = uuid.uuid4().hex
        self._owner = os.getpid()
        self._process: Process | None = None
        self._is_closed = threading.Event()
        self._lock = threading.RLock()
        self._shelf = shelf = Shelf(folders, label)
        self._flags = [f"--logdir={shelf.logdir}", f"--window_title={shelf.root}"]
        self._flags += [f"--samples_per_plugin={counts}"]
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
            threading.Thread(target=self._open_browser, daemon=True).start()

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

    def _repr_html_(self) -> str | None:
        """A notebook shows the board itself."""
        url = html.escape(self.url)
        frame = f'<iframe src="{url}" title="TensorBoard" style="width:100%;height:800px;border:0">'
        link = f'<a href="{url}" target="_blank" rel="noreferrer">Open in a tab of its own</a>'
        return f"{frame}</iframe>{link}" if self._is_running() else None

    def _open_browser(self) -> None:
        """Other users can see the browser's arguments, so the token goes through a private file."""
        if not self._token:
            webbrowser.open(self.url)
            return
        page, url = self._shelf.scratch / ".open.html", html.escape(self.url)
        with contextlib.suppress(OSError):
            page.touch(0o600)
            page.write_text(f'<meta http-equiv="refresh" content="0;url={url}">', "utf-8")
            webbrowser.open(page.as_uri())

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
            setup = Setup(
                list(map(str, shelf.folders)), str(shelf.root), self._version, self._token
            )
            is_fast, scratch = not self._has_too_many_files(), str(shelf.scratch)
            self._process = Process(self._flags, self._host, port, scratch, is_fast, setup)
        self._address = self._process.wait_for_url()
        self.url = self._address + (self._token and f"{self._token}/")
        if not is_fast:
            self._warn(
                "files",
                f"there are {len(shelf.file_sizes()):,} event files, and the system lets a process "
                f"open {max_open_files():,} (ulimit -Hn). TensorBoard shows all runs, but through "
                "its slower loader.",
            )
        elif not self._process.is_fast and sum(shelf.file_sizes()) > _SLOW_BYTES:
            self._warn(
                "slow",
                "TensorBoard's fast loader cannot be kept from other users on this system, so the "
                "curves load slowly. If you are its only user, give --no-token or token=False.",
            )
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
                is_over_limit = self._process.is_fast and self._has_too_many_files()
                if (change is Change.FOLLOWED and not is_over_limit) or began < self._restart_at:
                    self._lacks_projector()
                    continue
                if change is Change.REMOVED:
                    self._version = uuid.uuid4().hex
                self._start(urllib.parse.urlsplit(self.url).port or 80)
                # A mirror may replace files every minute, so only its first copy gets a message.
                needs_message = change is Change.REMOVED or (change and not has_copies)
                if needs_message and not self._is_closed.is_set():
                    say(f"TensorBoard at {self._address} has restarted, {_REASONS[change]}")
                change, has_copies = Change.FOLLOWED, has_copies or change is Change.COPIED
        except (OSError, RuntimeError) as error:
            if not self._is_closed.is_set():
                say(f"TensorBoard at {self._address} has stopped: {error}")
                self.close()

    def _has_too_many_files(self) -> bool:
        """The data server keeps them all open, and leaves out in silence what it cannot open."""
        return len(self._shelf.file_sizes()) + _SPARE_FILES > max_open_files()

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
    token: bool = True,
) -> Server:
    """Starts TensorBoard on the runs under `logdir`, which need not exist yet.

    The server stops at `close()`, at the end of a ``with`` block, or when this process ends. It
    restarts by itself when a resume or a copy has changed files that it had read.

    Args:
        logdir: A result folder, a tree of them, or a list of those.
        host: The address to bind. Nothing is encrypted, so think before you widen it.
        port: The port. By default 6006, or a free one if that is busy. 0 takes a free one.
        open_browser: Opens the first page, where there is a display.
        samples: How many steps of a tag to serve, by dashboard, such as ``{"images": 500}``.
        token: Serves only under a secret path, which `url` includes. With False, every user of the
            machine can open the board.

    Returns:
        A handle with `url` and `close()`. As the result of a notebook's cell, it shows the board.

    Example::

        with chainer_tb.launch("result") as board:
            print(board.url)
            trainer.run()
    """
    folders = local_paths(logdir, "logdir")
    return Server(
        folders, host=host, port=port, open_browser=open_browser, samples=samples, token=token
    )
