"""The arguments of the command, and its two subcommands."""

from __future__ import annotations

import argparse
import signal
from pathlib import Path
from typing import Sequence

from .._files import local_path
from .._logfiles.discovery import DEFAULT_LOG_NAME, root_of
from .._selection import Selection
from .._server import launch
from .._version import VERSION
from .console import Console
from .converter import Converter


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    console = Console()
    converter = Converter(
        args.paths,
        out=args.out,
        names=Selection(args.log_name or DEFAULT_LOG_NAME),
        selection=Selection(args.entries, "--entries"),
        step=args.step,
        console=console,
    )
    status = 0
    # A job scheduler's SIGTERM should end as tidily as Ctrl-C.
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = args.run(args, converter, console)
    except KeyboardInterrupt:
        status = 0 if args.follow else 130
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    console.result(converter.summary())
    return status or int(converter.has_failed)


def _convert(args: argparse.Namespace, converter: Converter, console: Console) -> int:
    found = converter.convert_changed()
    if args.follow:
        converter.follow()
    elif not found:
        names = " or ".join(args.log_name or [DEFAULT_LOG_NAME])
        console.problem(
            "warning", root_of(args.paths), f"no file is called {names}; see --log-name"
        )
    return 0


def _view(args: argparse.Namespace, converter: Converter, console: Console) -> int:
    path = args.paths[0]
    if not path.exists():
        console.problem("error", path, "No such file or directory")
        return 1
    converter.convert_changed()
    logdir = args.out or root_of(args.paths)
    try:
        server = launch(logdir, host=args.host, port=args.port, open_browser=args.browser)
    except (ImportError, RuntimeError) as error:
        console.problem("error", logdir, str(error))
        return 1
    with server:
        console.result(f"TensorBoard is at {server.url} (Ctrl-C stops it)")
        converter.follow(server._is_running)
    console.problem("error", server.url, "TensorBoard has stopped")
    return 1


def _path(text: str) -> Path:
    try:
        return local_path(text, "it")
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "--out", type=_path, metavar="DIR", help="mirror the tree here instead of writing into it"
    )
    shared.add_argument(
        "--entries",
        nargs="+",
        action="extend",
        metavar="KEY",
        help="keys or glob patterns to write (default: every number)",
    )
    shared.add_argument(
        "--step",
        choices=["iteration", "epoch"],
        default="iteration",
        help="the x axis (default: iteration)",
    )
    shared.add_argument(
        "--log-name",
        action="append",
        metavar="NAME",
        help="the name or glob pattern of log files; may be repeated (default: log)",
    )
    path_help = "a log file, a result folder or a tree of them"

    parser = argparse.ArgumentParser(
        prog="chainer-tb", description="Open Chainer result folders in TensorBoard."
    )
    parser.add_argument("--version", action="version", version=f"chainer-tb {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)

    convert = commands.add_parser("convert", parents=[shared], help="turn log files into runs")
    convert.add_argument("paths", nargs="+", type=_path, metavar="PATH", help=path_help)
    convert.add_argument("--follow", action="store_true", help="keep converting until Ctrl-C")
    convert.set_defaults(run=_convert)

    view = commands.add_parser("view", parents=[shared], help="convert, follow and serve")
    view.add_argument("paths", nargs=1, type=_path, metavar="PATH", help=path_help)
    view.add_argument("--host", default="127.0.0.1", help="the address (default: 127.0.0.1)")
    view.add_argument("--port", type=int, help="the port (default: 6006, or a free one)")
    view.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the URL"
    )
    view.set_defaults(run=_view, follow=True)
    return parser
