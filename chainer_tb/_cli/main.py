"""The command. Each subcommand has a file of its own."""

from __future__ import annotations

import argparse
import sys
from typing import Sequence

from .._version import VERSION
from . import compare, convert, export, run, view
from .console import Console


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    ours = run.split(words)
    args = _parser().parse_args(run.separate_options(words[:ours]))
    args.arguments = words[ours:]
    status: int = args.execute(args, Console())
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="chainer-tb", description="Chainer training runs in TensorBoard."
    )
    parser.add_argument("--version", action="version", version=f"chainer-tb {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)
    for command in (run, view, compare, export, convert):
        command.add_parser(commands)
    return parser
