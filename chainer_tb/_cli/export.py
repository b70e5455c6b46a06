"""`chainer-tb export`."""

from __future__ import annotations

import argparse
from typing import Any, Iterator, Sequence

from .._cells import cell
from .._reading.table import COLUMNS, read_runs
from .._selection import Selection
from . import options
from .console import Console


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("export", help="print every scalar as CSV")
    options.add_paths(parser)
    options.add_entries(parser)
    parser.set_defaults(execute=lambda args, console: console.guard(_export, args))


def _export(args: argparse.Namespace, console: Console) -> None:
    selection = Selection(options.entries(args), "--entries")
    runs = read_runs(args.paths, selection, console.warn, console.bar)

    def rows() -> Iterator[Sequence[object]]:
        yield COLUMNS
        for run, points in runs:
            console.clear()
            for tag, curve in points.curves():
                texts = cell(run.name), cell(tag)
                yield from (texts + numbers for numbers in curve[list(COLUMNS[2:])].tolist())

    console.csv(rows())
