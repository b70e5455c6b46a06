"""The command. Each subcommand has a file of its own."""

from __future__ import annotations

import argparse
import re
import sys
from typing import NoReturn, Sequence

from .._base.version import VERSION
from . import compare, convert, export, run, view, watch
from .console import Console


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    ours = run.split(words)
    args = _parser().parse_args(run.separate_options(words[:ours]))
    args.arguments = words[ours:]
    status: int = args.execute(args, Console())
    return status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """A URL for --notify holds a secret, even where it was typed by mistake."""
        super().error(re.sub(r"""(\w://)[^\s'"]+""", r"\1...", message))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="chainer-tb", description="Chainer training runs in TensorBoard.")
    parser.add_argument("--version", action="version", version=f"chainer-tb {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)
    for command in (run, view, compare, watch, export, convert):
        command.add_parser(commands)
    return parser
