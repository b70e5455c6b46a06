"""`chainer-tb view`."""

from __future__ import annotations

import argparse

from .._view.logfiles.discovery import root_of
from .._view.server.server import Server
from .console import Console
from .convert import Converter, add_conversion_options, converting
from .options import add_server_options, server_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_conversion_options(parser)
    add_server_options(parser)
    parser.set_defaults(execute=lambda args: converting(args, _view), follow=True)


def _view(args: argparse.Namespace, converter: Converter, console: Console) -> int:
    for path in args.paths:
        if not path.exists():
            console.problem("error", path, "No such file or directory")
            return 1
    converter.convert_changed()
    root = root_of(args.paths)
    folders = [path if path.is_dir() else path.parent for path in args.paths]
    folders, label = ([args.out], root.name) if args.out else (folders, "")
    try:
        server = Server(folders, label, **server_options(args))
    except (ImportError, RuntimeError) as error:
        console.problem("error", root, str(error))
        return 1
    with server:
        # `launch` returns a Server to users, and these two names are not part of the API.
        count = len(server._shelf)  # noqa: SLF001
        found = f"Found {count} run{'s' * (count != 1)} in {root}."
        console.result(found if count else f"There are no runs in {root} yet.")
        console.result(f"TensorBoard is at {server.url} (Ctrl-C stops it)")
        converter.follow(server._is_running)  # noqa: SLF001
    console.problem("error", root, "TensorBoard has stopped")
    return 1
