"""`chainer-tb compare`."""

from __future__ import annotations

import argparse
import shutil
import sys

from .._view.reading.read import rank
from .._view.reading.sweep import FIRST_COLUMNS, LAST_COLUMNS, Table
from . import options
from .columns import fitted
from .console import Console

_FLAGS = {"by": "--by KEY", "direction": "--direction min or --direction max"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_ranking(parser)
    parser.add_argument("--csv", action="store_true", help="print CSV")
    parser.set_defaults(execute=lambda args: Console().guard(_compare, args))


def guesses_of(table: Table) -> list[str]:
    return [f"{guess} Choose with {_FLAGS[option]}." for option, guess in table.guesses.items()]


def lines_of(table: Table, width: int) -> list[str]:
    """The table for a terminal."""
    columns = table.columns()
    detail, snapshot, path = list(columns)[-len(LAST_COLUMNS) :]
    for name in (detail, snapshot):
        if not any(columns[name]):
            del columns[name]
    lines, shown = fitted(table.title, columns, FIRST_COLUMNS, detail, [snapshot, path], width)
    if snapshot not in shown and table.rows and table.rows[0].snapshot:
        lines.append(f"The first run's snapshot: {table.rows[0].snapshot}")
    return lines


def _compare(args: argparse.Namespace, console: Console) -> None:
    table = rank(
        args.paths, args.by, args.direction, console.warn, console.bar, options.log_names(args)
    )
    if args.csv:
        columns = table.columns()
        console.note(table.title)
        console.csv(map(console.cell, row) for row in (columns, *zip(*columns.values())))
    else:
        for line in lines_of(table, shutil.get_terminal_size((sys.maxsize, 0)).columns):
            console.result(line)
    for guess in guesses_of(table):
        console.warn(guess, guess)
