"""`chainer-tb export`."""

from __future__ import annotations

import argparse
import sys
from typing import Iterator, Sequence

from .._base.selection import Selection
from .._view.reading.read import COLUMNS, read_runs
from . import options
from .console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_entries(parser)
    parser.set_defaults(execute=lambda args: Console().guard(_export, args))


def _export(args: argparse.Namespace, console: Console) -> None:
    selection = Selection(options.entries(args), "--entries")
    # On a terminal, the rows themselves show the progress.
    progress = None if sys.stdout.isatty() else console.bar
    runs = read_runs(args.paths, selection, console.warn, progress, options.log_names(args))

    def rows() -> Iterator[Sequence[object]]:
        yield COLUMNS
        for run, points in runs:
            for tag, curve in (pair for each in points.take_sorted() for pair in each.curves()):
                texts = console.cell(run.name), console.cell(tag)
                yield from (texts + numbers for numbers in zip(*(c.tolist() for c in curve)))

    console.csv(rows())
