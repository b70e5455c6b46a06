"""The TensorBoard plugin that serves the Runs tab. It only reads."""

from __future__ import annotations

import os
import pkgutil
import threading
import time
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from tensorboard import context
from tensorboard.backend import http_util
from tensorboard.data import provider
from tensorboard.plugins import base_plugin
from werkzeug import wrappers

from ..._base.names import CRASH_PAGE, NON_FINITE_PAGE, PROFILE_PAGE
from .overview import Loaded, Overview
from .process import Setup

_PAGES = (CRASH_PAGE, NON_FINITE_PAGE, PROFILE_PAGE)
#: All the files that are served. No path comes from a request.
_FILES = ("shared.js", "page.js", "runs.js", "runs.css")
#: For this many seconds after its start, TensorBoard may still be loading the runs.
_STARTING = 15
#: A page opens after this many seconds at most. Its pins follow if the runs take longer to read.
_PATIENCE = 3


class RunsPlugin(base_plugin.TBPlugin):  # type: ignore[misc]
    plugin_name = "runs"

    def __init__(self, setup: Setup, tensorboard: Any) -> None:
        self._setup, self._started = setup, time.monotonic()
        self._provider, self._logdir = tensorboard.data_provider, tensorboard.flags.logdir
        self._overview = Overview([Path(folder) for folder in setup.folders], self._loaded)
        self._real_path = lru_cache(maxsize=None)(os.path.realpath)

    def is_active(self) -> bool:
        return True

    def frontend_metadata(self) -> Any:
        return base_plugin.FrontendMetadata(es_module_path="/runs.js", tab_name="Runs")

    def get_plugin_apps(self) -> dict[str, Any]:
        routes: dict[str, Any] = {f"/{name}": partial(_serve_file, name) for name in _FILES}
        routes.update({"/summary": self._serve_summary, "/table": self._serve_table})
        return {route: wrappers.Request.application(serve) for route, serve in routes.items()}

    def quick_summary(self) -> dict[str, Any]:
        """For a page that is being opened. If the runs are slow to read, it leaves them out."""
        summary = self._about_server()
        read: list[dict[str, Any]] = []
        reader = threading.Thread(target=lambda: read.append(self._overview.summary()), daemon=True)
        reader.start()
        reader.join(_PATIENCE)
        return {**summary, **(read[0] if read else {})}

    def _about_server(self) -> dict[str, Any]:
        is_starting = time.monotonic() < self._started + _STARTING
        return {"root": self._setup.root, "version": self._setup.version, "isStarting": is_starting}

    def _serve_summary(self, request: Any) -> Any:
        summary = {**self._about_server(), **self._overview.summary()}
        return http_util.Respond(request, summary, "application/json")

    def _serve_table(self, request: Any) -> Any:
        by, direction = (request.args.get(name) or None for name in ("by", "direction"))
        if direction not in (None, "min", "max"):
            return http_util.Respond(request, "direction must be min or max", "text/plain", 400)
        return http_util.Respond(request, self._overview.table(by, direction), "application/json")

    def _loaded(self, folders: list[Path]) -> dict[Path, Loaded]:
        """Asks TensorBoard, so that a link never leads to something that it does not have."""
        if not folders:
            return {}
        ask, only_ours = context.RequestContext(), provider.RunTagFilter(tags=_PAGES)
        names = [run.run_name for run in self._provider.list_runs(ask, experiment_id="")]
        pages = self._provider.list_tensors(
            ask, experiment_id="", plugin_name="text", run_tag_filter=only_ours
        )
        runs = {
            self._real_path(os.path.join(self._logdir, name)): Loaded(name, [*pages.get(name, ())])
            for name in names
        }
        found = ((folder, runs.get(self._real_path(folder))) for folder in folders)
        return {folder: run for folder, run in found if run is not None}


def _serve_file(name: str, request: Any) -> Any:
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    content = pkgutil.get_data(__name__, f"static/{name}")
    return http_util.Respond(request, content, kind)
