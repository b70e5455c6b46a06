"""The command. Each subcommand has a file of its own."""

from __future__ import annotations

import argparse
import importlib
import re
import sys
from typing import NoReturn, Sequence

from .._base.version import __version__

#: Only the file of the subcommand that is used is imported, which keeps the start quick.
_COMMANDS = {
    "run": "run a script, unedited, and write its Trainers' runs",
    "view": "convert, follow and serve",
    "compare": "rank runs by their best value",
    "watch": "follow runs, and say when one ends",
    "export": "print every scalar as CSV",
    "convert": "turn log files into runs",
}


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(sys.argv[1:] if argv is None else argv)
    status: int = args.execute(args)
    return status


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="chainer-tb", description="Chainer training runs in TensorBoard.")
    parser.add_argument("--version", action="version", version=f"chainer-tb {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    chosen = next((word for word in words if word in _COMMANDS), None)
    for name, text in _COMMANDS.items():
        subparser = commands.add_parser(name, help=text, allow_abbrev=name != "run")
        if name == chosen:
            module = importlib.import_module(f".{name}", __package__)
            module.add_arguments(subparser)
    ours, scripts = module.split(words) if chosen == "run" else (words, [])
    args = parser.parse_args(ours)
    args.arguments = scripts
    return args


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """A URL for --notify holds a secret, even where it was typed by mistake."""
        super().error(re.sub(r"""(\w://)[^\s'"]+""", r"\1...", message))
