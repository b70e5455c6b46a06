"""Arguments that several subcommands share."""

from __future__ import annotations

import argparse
from pathlib import Path

from .._base.files import local_path


def path(text: str) -> Path:
    try:
        return local_path(text, "it")
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_paths(parser: argparse.ArgumentParser) -> None:
    text = "a log file, a result folder or a tree of them"
    parser.add_argument("paths", nargs="+", type=path, metavar="PATH", help=text)


def add_ranking(parser: argparse.ArgumentParser) -> None:
    text = "the metric (default: a validation score, or else a loss)"
    parser.add_argument("--by", metavar="KEY", help=text)
    text = "which is best (default: by the key's name)"
    parser.add_argument("--direction", choices=["min", "max"], help=text)


def add_entries(parser: argparse.ArgumentParser) -> None:
    text = "keys or glob patterns (default: every number)"
    parser.add_argument("--entries", nargs="+", action="append", metavar="KEY", help=text)


def entries(args: argparse.Namespace) -> list[str] | None:
    return None if args.entries is None else [key for group in args.entries for key in group]
