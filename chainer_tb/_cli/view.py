"""`chainer-tb view`."""

from __future__ import annotations

import argparse
from typing import Any

from .._logfiles.discovery import root_of
from .._server import launch
from . import options
from .console import Console
from .convert import add_conversion_options, converting
from .converter import Converter


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("view", help="convert, follow and serve")
    add_conversion_options(parser)
    options.add_server_options(parser)
    parser.set_defaults(execute=lambda args, console: converting(args, console, _view), follow=True)


def _view(args: argparse.Namespace, converter: Converter, console: Console) -> int:
    for path in args.paths:
        if not path.exists():
            console.problem("error", path, "No such file or directory")
            return 1
    converter.convert_changed()
    logdir = args.out or root_of(args.paths)
    try:
        server = launch(logdir, **options.server_options(args))
    except (ImportError, RuntimeError) as error:
        console.problem("error", logdir, str(error))
        return 1
    with server:
        console.result(f"TensorBoard is at {server.url} (Ctrl-C stops it)")
        converter.follow(server._is_running)
    console.problem("error", server.url, "TensorBoard has stopped")
    return 1
