"""`chainer-tb compare`."""

from __future__ import annotations

import argparse
import shutil
import sys
from typing import Any

from .._reading.ranking import COLUMNS, rank
from . import options
from .columns import fitted
from .console import Console


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("compare", help="rank runs by their best value")
    options.add_paths(parser)
    parser.add_argument(
        "--by", metavar="KEY", help="the metric (default: validation accuracy, or else a loss)"
    )
    parser.add_argument(
        "--direction", choices=["min", "max"], help="which is best (default: by the key's name)"
    )
    parser.add_argument("--csv", action="store_true", help="print CSV")
    parser.set_defaults(execute=lambda args, console: console.guard(_compare, args))


def _compare(args: argparse.Namespace, console: Console) -> None:
    by, direction, columns = rank(args.paths, args.by, args.direction, console.warn, console.bar)
    title = f"By {by}, {'lowest' if direction == 'min' else 'highest'} first ({direction})"
    if args.csv:
        console.note(title)
        console.csv(map(console.cell, row) for row in (columns, *zip(*columns.values())))
        return
    width = shutil.get_terminal_size((sys.maxsize, 0)).columns
    for line in fitted(title, columns, len(COLUMNS), width):
        console.result(line)
