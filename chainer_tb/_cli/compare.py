"""`chainer-tb compare`."""

from __future__ import annotations

import argparse
import functools
import shutil
import sys
import warnings
from pathlib import Path

from .._base.extras import import_extra
from .._base.files import replacing
from .._view.exporting.page import page_of
from .._view.exporting.plot import figure_of, format_of
from .._view.reading.read import rank
from .._view.reading.setting_table import (
    REPEATED,
    SETTING_COLUMNS,
    SettingTable,
    has_repeated_settings,
)
from .._view.reading.sweep import FIRST_COLUMNS, LAST_COLUMNS, Table
from . import options
from .columns import fitted, wrapped
from .console import Console

_FLAGS = {"by": "--by KEY", "direction": "--direction min or --direction max"}
_TRY_GROUP = f"{REPEATED} --group ranks the settings."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser, count="*")
    options.add_ranking(parser)
    text = "a row for each setting over its seeds, or for each value of these hyperparameters"
    parser.add_argument("--group", nargs="*", action="append", metavar="NAME", help=text)
    parser.add_argument("--csv", action="store_true", help="print CSV")
    text = "also write a page that opens offline"
    parser.add_argument("--html", type=options.path, metavar="FILE", help=text)
    text = "also write a figure: .pdf, .svg or .png"
    parser.add_argument("--plot", type=options.path, metavar="FILE", help=text)
    parser.set_defaults(execute=functools.partial(_execute, parser))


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


def _execute(parser: argparse.ArgumentParser, args: argparse.Namespace) -> int:
    """In `--group PATH`, argparse has taken the path for a name."""
    names = [name for words in args.group or () for name in words]
    if not args.paths:
        args.paths = [Path(name) for name in names if Path(name).exists()]
        names = [name for name in names if not Path(name).exists()]
    if not args.paths:
        parser.error("the following arguments are required: PATH")
    args.names = [part for name in names for part in name.split(",") if part]
    return Console().guard(_compare, args)


def _compare(args: argparse.Namespace, console: Console) -> None:
    kind = args.plot and format_of(args.plot)
    if args.plot or args.html:
        import_extra("matplotlib")
    log_names = options.log_names(args)
    runs = rank(args.paths, args.by, args.direction, console.warn, console.bar, log_names)
    table: Table | SettingTable = runs
    if args.group is not None:
        table = SettingTable(runs, args.names)
    with warnings.catch_warnings(record=True) as caught:  # As for a letter that no font has.
        if args.plot:
            _save(args.plot, figure_of(table, kind))
        if args.html:
            _save(args.html, page_of(table, [*runs.guesses.values(), *_guess_of(table)]))
    _print(table, args.csv, console)
    # A browser brings its own fonts.
    drawing = [f"{args.plot}: {each.message}" for each in caught[:1] if kind in ("pdf", "png")]
    for text in (*guesses_of(runs), *_guess_of(table), *drawing):
        console.warn(text, text)


def _print(table: Table | SettingTable, is_csv: bool, console: Console) -> None:
    width = shutil.get_terminal_size((sys.maxsize, 0)).columns
    if is_csv:
        columns = table.columns()
        console.note(table.title)
        if isinstance(table, SettingTable):
            console.note(table.verdict)
        console.csv(map(console.cell, row) for row in (columns, *zip(*columns.values())))
        return
    if isinstance(table, Table):
        lines = lines_of(table, width) + wrapped(_TRY_GROUP * has_repeated_settings(table), width)
    else:
        lines = _lines_of_settings(table, width)
    for line in lines:
        console.result(line)


def _lines_of_settings(table: SettingTable, width: int) -> list[str]:
    """What went wrong comes below the table, where no lack of room can cut it."""
    columns = table.columns()
    details = [f"{each.group.name}: {each.detail}" for each in table.settings if each.detail]
    if details:
        columns.popitem()
    lines, _ = fitted(table.title, columns, SETTING_COLUMNS, "", [], width)
    return lines + [line for text in (*details, table.verdict) for line in wrapped(text, width)]


def _guess_of(table: Table | SettingTable) -> list[str]:
    return [table.guess] if isinstance(table, SettingTable) and table.guess else []


def _save(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    except OSError as error:  # It would name the temporary file.
        raise OSError(error.errno, error.strerror, str(path)) from None
