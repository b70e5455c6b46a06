"""`chainer-tb watch`."""

from __future__ import annotations

import argparse
import collections
import shutil
import signal
import sys
import time

from .._base.cells import escaped
from .._base.warnings import WarnOnce
from .._view.reading.news import News
from .._view.reading.rows import Row
from .._view.reading.sweep import Sweep, Table
from . import options
from .columns import wrapped
from .compare import guesses_of, lines_of
from .console import Console, printable
from .notifier import URLS_VARIABLE, Notifier

_NO_RUNS = "No runs yet. For a log with an unusual name, see --log-name"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    options.add_ranking(parser)
    text = (
        "an Apprise URL that hears when a run ends or stalls; may be repeated. Other users can see "
        f"arguments, so prefer to set the environment variable {URLS_VARIABLE}"
    )
    parser.add_argument("--notify", action="append", default=[], metavar="URL", help=text)
    parser.set_defaults(execute=lambda args: Console().guard(_watch, args))


def _watch(args: argparse.Namespace, console: Console) -> None:
    is_terminal = sys.stdout.isatty()
    #: Redrawing a terminal would wipe out its warnings, so the latest are drawn with the table.
    warnings: collections.deque[str] = collections.deque(maxlen=3)
    say = warnings.append if is_terminal else lambda text: console.note(f"warning: {text}")
    warn, notifier, news = WarnOnce(say), Notifier(args.notify, say), News()
    sweep, title = Sweep(args.paths, warn, options.log_names(args)), ""
    for path in args.paths:
        if not path.exists():
            warn(path, f"{path} does not exist. Waiting for it.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while True:
            sweep.refresh()
            table = sweep.table(args.by, args.direction)
            changed, ended = news.since_last(table.rows)
            doubts = list(filter(None, (table.problem, *guesses_of(table))))
            if is_terminal:
                _draw(table, [*doubts, *warnings])
            else:
                for doubt in doubts:
                    warn(doubt, doubt)
                if table.title != title:
                    title = table.title
                    console.note(title)
                for row in changed:
                    print(printable(_line(row, table)), flush=True)
            for row in ended:
                notifier.add(escaped(_line(row, table)), row.is_in_trouble)
            notifier.send()
            time.sleep(sweep.pause)
    finally:
        warnings.clear()
        notifier.send(is_last_call=True)
        for text in warnings:
            console.note(f"warning: {text}")


def _line(row: Row, table: Table) -> str:
    best = "" if row.best is None else f"best {table.metric} {row.best:.6g}"
    best += "" if row.best_step is None else f" at step {row.best_step}"
    return f"{row.run}: " + "; ".join(filter(None, (row.condition[:200], best)))


def _draw(table: Table, warnings: list[str]) -> None:
    width, height = shutil.get_terminal_size()
    states = collections.Counter(row.status for row in table.rows)
    counts = ", ".join(f"{count} {state}" for state, count in states.most_common())
    foot = [f"warning: {text}" for text in warnings] + [f"{counts or _NO_RUNS}. Ctrl-C ends."]
    foot = [line for text in foot for line in wrapped(text, width)]
    shown = table._replace(rows=table.rows[: max(1, height - len(foot) - 6)])
    lines = lines_of(shown, width) if table.rows else []
    if len(shown.rows) < len(table.rows):
        lines.append(f"... and {len(table.rows) - len(shown.rows)} more runs")
    text = "".join(f"\x1b[K{printable(line)}\n" for line in (*lines, *foot))
    print(f"\x1b[H{text}\x1b[J", end="", flush=True)
