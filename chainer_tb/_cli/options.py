"""Arguments that several subcommands share."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

from .._base.files import local_path
from .._view.logfiles.discovery import LOG_NAMES
from .._view.server.server import SAMPLES, check_samples


def path(text: str) -> Path:
    try:
        return local_path(text, "it")
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_paths(parser: argparse.ArgumentParser, count: str = "+") -> None:
    text = "a log file, a result folder or a tree of them"
    parser.add_argument("paths", nargs=count, type=path, metavar="PATH", help=text)
    text = f"a name or glob pattern of logs; may be repeated (default: {', '.join(LOG_NAMES)})"
    parser.add_argument("--log-name", action="append", metavar="NAME", help=text)


def log_names(args: argparse.Namespace) -> list[str]:
    return list(args.log_name or LOG_NAMES)


def add_ranking(parser: argparse.ArgumentParser) -> None:
    text = "the metric; repeat it for other names (default: a validation score, or else a loss)"
    parser.add_argument("--by", action="append", default=[], metavar="KEY", help=text)
    text = "which is best (default: by the key's name)"
    parser.add_argument("--direction", choices=["min", "max"], help=text)


def add_entries(parser: argparse.ArgumentParser) -> None:
    text = "keys or glob patterns (default: every number)"
    parser.add_argument("--entries", nargs="+", action="append", metavar="KEY", help=text)


def entries(args: argparse.Namespace) -> list[str] | None:
    return None if args.entries is None else [key for group in args.entries for key in group]


def add_server_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="the port (default: 6006, or a free one)")
    usual = ",".join(f"{kind}={count}" for kind, count in SAMPLES.items())
    text = f"how many steps of a tag to serve; may be repeated (default: {usual})"
    parser.add_argument("--samples", type=_samples, action="append", metavar="KIND=N", help=text)
    text = "only print the URL"
    parser.add_argument("--no-browser", dest="browser", action="store_false", help=text)
    text = "serve without a secret in the URL, to every user of the machine"
    parser.add_argument("--no-token", dest="token", action="store_false", help=text)


def server_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `launch`."""
    samples = {kind: count for group in args.samples or () for kind, count in group.items()}
    options = {name: getattr(args, name) for name in ("host", "port", "token")}
    return {**options, "open_browser": args.browser, "samples": samples}


def _samples(text: str) -> dict[str, int]:
    pairs = [re.fullmatch(r"\s*(\w+)=([0-9]+)\s*", part) for part in text.split(",")]
    samples = {pair[1]: int(pair[2]) for pair in pairs if pair}
    try:
        if not all(pairs):
            raise ValueError(f"expected something like images=500, not {text!r:.60}")
        check_samples(samples)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return samples
