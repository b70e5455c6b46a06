"""The TensorBoard plugin that serves the Runs tab. It only reads."""

from __future__ import annotations

import json
import os
import pkgutil
import threading
import time
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Sequence

from tensorboard import context
from tensorboard.backend import http_util
from tensorboard.data import provider
from tensorboard.plugins import base_plugin
from werkzeug import exceptions, wrappers

from ..._base.names import CRASH_PAGE, LEARNING_PAGE, NON_FINITE_PAGE, PROFILE_PAGE
from .overview import Loaded, Overview, Question
from .process import Setup

_PAGES = (CRASH_PAGE, LEARNING_PAGE, NON_FINITE_PAGE, PROFILE_PAGE)
#: All the files that are served. No path comes from a request.
_FILES = ("shared.js", "runs.js", "grid.js", "filter.js", "chart.js", "runs.css")
#: These run before TensorBoard does, which a module cannot. They are served as one file.
_FIRST = ("shared.js", "banner.js", "keeping.js", "page.js")
#: For this many seconds after its start, TensorBoard may still be loading the runs.
_STARTING = 15
#: A page opens after this many seconds at most. Its pins follow if the runs take longer to read.
_PATIENCE = 3


class RunsPlugin(base_plugin.TBPlugin):  # type: ignore[misc]
    plugin_name = "runs"

    def __init__(self, setup: Setup, tensorboard: Any) -> None:
        self._setup, self._started = setup, time.monotonic()
        self._provider, self._logdir = tensorboard.data_provider, tensorboard.flags.logdir
        self.overview = Overview([Path(folder) for folder in setup.folders], self._loaded)
        self._real_path = lru_cache(maxsize=None)(os.path.realpath)

    def is_active(self) -> bool:
        return True

    def frontend_metadata(self) -> Any:
        return base_plugin.FrontendMetadata(es_module_path="/runs.js", tab_name="Runs")

    def get_plugin_apps(self) -> dict[str, Any]:
        routes: dict[str, Any] = {f"/{name}": partial(_serve_files, [name]) for name in _FILES}
        routes["/first.js"] = partial(_serve_files, _FIRST)
        routes["/summary"], routes["/table"] = self._serve_summary, self._serve_table
        routes["/chart"] = self._serve_chart
        return {route: wrappers.Request.application(serve) for route, serve in routes.items()}

    def quick_summary(self) -> dict[str, Any]:
        """For a page that is being opened. If the runs are slow to read, it leaves them out."""
        summary = self._about_server()
        read: list[dict[str, Any]] = []
        reader = threading.Thread(target=lambda: read.append(self.overview.summary()), daemon=True)
        reader.start()
        reader.join(_PATIENCE)
        return {**summary, **(read[0] if read else {})}

    def _about_server(self) -> dict[str, Any]:
        is_starting = time.monotonic() < self._started + _STARTING
        return {"root": self._setup.root, "version": self._setup.version, "isStarting": is_starting}

    def _serve_summary(self, request: Any) -> Any:
        return _respond(request, {**self._about_server(), **self.overview.summary()})

    def _serve_table(self, request: Any) -> Any:
        return _respond(request, self.overview.table(_question_in(request)))

    def _serve_chart(self, request: Any) -> Any:
        """The names are in the body, since there may be too many for a URL."""
        names, key = set(request.form.getlist("name")), request.args.get("key", "")
        return _respond(request, self.overview.chart(_question_in(request), names, key))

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


def _question_in(request: Any) -> Question:
    question = Question(*(request.args.get(name, "") for name in Question._fields))
    if question.direction not in ("", "min", "max"):
        raise exceptions.BadRequest("direction must be min or max")
    return question


def _respond(request: Any, data: dict[str, Any]) -> Any:
    """As text, which spares TensorBoard a slow search for NaN."""
    return http_util.Respond(request, json.dumps(data), "application/json")


def _serve_files(names: Sequence[str], request: Any) -> Any:
    kind = "text/css" if names[0].endswith(".css") else "text/javascript"
    content = b"\n".join(pkgutil.get_data(__name__, f"static/{name}") or b"" for name in names)
    return http_util.Respond(request, content, kind)
