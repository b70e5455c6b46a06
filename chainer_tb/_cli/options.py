"""Arguments that several subcommands share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from .._files import local_path


def path(text: str) -> Path:
    try:
        return local_path(text, "it")
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_paths(parser: argparse.ArgumentParser) -> None:
    text = "a log file, a result folder or a tree of them"
    parser.add_argument("paths", nargs="+", type=path, metavar="PATH", help=text)


def add_entries(parser: argparse.ArgumentParser) -> None:
    text = "keys or glob patterns (default: every number)"
    parser.add_argument("--entries", nargs="+", action="append", metavar="KEY", help=text)


def entries(args: argparse.Namespace) -> list[str] | None:
    return None if args.entries is None else [key for group in args.entries for key in group]


def add_server_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="the port (default: 6006, or a free one)")
    parser.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the URL"
    )


def server_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `launch`."""
    return {"host": args.host, "port": args.port, "open_browser": args.browser}
