"""The server process: TensorBoard with our plugin, and with three of its answers edited."""

from __future__ import annotations

import html
import json
import re
import socket
from typing import Any, Callable

from absl import app
from crc32c import crc32c
from tensorboard import default, main_lib, program
from tensorboard.backend import http_util
from tensorboard.compat.tensorflow_stub import pywrap_tensorflow
from tensorboard.plugins import base_plugin
from tensorboard.plugins.projector import projector_plugin
from werkzeug import wrappers

from .access import Application, behind
from .hparams_status import DataWithStatus
from .process import Setup
from .runs_plugin import RunsPlugin


def main(setup: dict[str, Any], listener: socket.socket) -> None:
    # Otherwise it reads the list of embeddings again only when a run is added.
    projector_plugin._latest_checkpoints_changed = lambda *arguments: True  # noqa: SLF001
    # Without the data server, most of the loading would go to checksums in pure Python.
    pywrap_tensorflow.crc32c = crc32c
    main_lib.global_init()
    ours = _Additions(Setup(**setup), listener)
    board = program.TensorBoard([ours, *default.get_plugins()], server_class=ours.make_server)
    app.run(board.main, flags_parser=board.configure)


class _HttpServer(program.WerkzeugServer):  # type: ignore[misc]
    """Serves on a socket that is already listening."""

    def __init__(self, application: Application, flags: Any, listener: socket.socket) -> None:
        self._listener = listener
        super().__init__(application, flags)

    def server_bind(self) -> None:
        self.socket.close()  # type: ignore[has-type]
        self.socket, self.server_address = self._listener, self._listener.getsockname()
        self.server_name, self.server_port = self.server_address[:2]


class _Additions(base_plugin.TBLoader):  # type: ignore[misc]
    def __init__(self, setup: Setup, listener: socket.socket) -> None:
        self._setup, self._listener = setup, listener

    def load(self, context: Any) -> RunsPlugin:
        # This loader comes first, so TensorBoard's own plugins get the stand-in.
        context.data_provider = DataWithStatus(
            context.data_provider, lambda: self._plugin.overview.statuses()
        )
        self._plugin: RunsPlugin = RunsPlugin(self._setup, context)
        return self._plugin

    def make_server(self, tensorboard: Any, flags: Any) -> Any:
        edits: dict[str, Callable[[str], str]] = {
            "/": self._add_our_script,
            "/index.html": self._add_our_script,
            "/data/environment": self._name_the_folder,
            "/data/plugin/projector/projector_binary.js": _open_the_latest_embedding,
        }

        def application(environ: dict[str, Any], start_response: Any) -> Any:
            edit = edits.get(environ["PATH_INFO"])
            if edit is None:
                return tensorboard(environ, start_response)
            uncompressed = {**environ, "HTTP_ACCEPT_ENCODING": ""}
            answer = wrappers.Response.from_app(tensorboard, uncompressed)
            if answer.status_code == 200 and environ["REQUEST_METHOD"] == "GET":
                text = edit(answer.get_data(as_text=True))
                answer = http_util.Respond(wrappers.Request(environ), text, answer.mimetype)
            return answer(environ, start_response)

        # TensorBoard's own --path_prefix would go into a file that all users can read.
        token = self._setup.token
        return _HttpServer(
            behind(token, application) if token else application, flags, self._listener
        )

    def _add_our_script(self, page: str) -> str:
        """It comes first, because TensorBoard reads its settings and its URL only once."""
        summary = html.escape(json.dumps(self._plugin.quick_summary()))
        scripts = (
            '<meta charset="utf-8">'
            f'<script src="data/plugin/runs/first.js" data-summary="{summary}"></script>'
        )
        doctype, end, rest = page.partition(">")
        return doctype + end + scripts + rest

    def _name_the_folder(self, environment: str) -> str:
        """TensorBoard itself knows only the temporary folder of links."""
        return json.dumps({**json.loads(environment), "data_location": self._setup.root})


def _open_the_latest_embedding(script: str) -> str:
    """The projector has no setting for this. A script that does not match is left as it is."""
    listed = "this.projectorConfig.embeddings.map(each=>each.tensorName)"
    latest = rf"\1{listed}.filter(name=>/:[0-9]+$/.test(name)&&\2.includes(name)).pop()||\2[0]"
    return re.sub(r"(embeddings\[0\]\.tensorName:)(\w+)\[0\]", latest, script)
