"""A comparison as one HTML file, which opens offline and runs no script."""

from __future__ import annotations

import base64
import html
import os
import time
from typing import Any, Mapping, Sequence

from ..._base.cells import escaped, short_text
from ..._base.masking import mask
from ..._base.names import CRASH_PAGE, LEARNING_PAGE, NON_FINITE_PAGE
from ..._base.numbers import is_number
from ..._base.version import __version__
from ..._record.values.text import unescape
from ..reading.rows import Row
from ..reading.setting_table import SettingTable
from ..reading.sweep import Table
from .plot import figure_of

#: These keep the file small enough to mail.
_MAX_CELL, _MAX_EXPLAINED, _MAX_EXPLANATION = 500, 20, 10_000

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { color: #212121; font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 70em; padding: 0 1em; }
h1 { font-size: 1.4em; }
h2 { font-size: 1.1em; margin-top: 1.8em; }
h1, p, li { overflow-wrap: anywhere; }
.verdict, .guess { border-left: 4px solid #0072b2; background: #eef5fa; padding: 0.6em 1em; }
.guess { border-color: #e69f00; background: #fff7e3; }
.table, pre { overflow-x: auto; }
table { border-collapse: collapse; font-size: 0.9em; }
th, td { border-bottom: 1px solid #ddd; padding: 0.3em 0.7em; text-align: left; }
td { max-width: 26em; overflow-wrap: break-word; }
.number { font-variant-numeric: tabular-nums; text-align: right; }
img { max-width: 100%; width: 44em; }
pre { background: #f5f5f5; font-size: 0.85em; padding: 0.8em; }
footer { color: #666; font-size: 0.85em; margin-top: 3em; }
</style>
"""  # noqa: E501
_PAGES = {NON_FINITE_PAGE: "Where it began", CRASH_PAGE: "Traceback", LEARNING_PAGE: "Findings"}


def page_of(table: Table | SettingTable, guesses: Sequence[str]) -> bytes:
    runs = table if isinstance(table, Table) else table.runs
    figure = "data:image/svg+xml;base64," + base64.b64encode(figure_of(table, "svg")).decode()
    verdict = _best_run(table) if isinstance(table, Table) else table.verdict
    parts = [
        _element("title", runs.title),
        _element("h1", table.title),
        _element("p", verdict, "verdict"),
        *(_element("p", guess, "guess") for guess in guesses),
        _table(_columns_of(runs) if table is runs else table.columns()),
        _element("h2", "Curves"),
        f'<img alt="{_text(runs.metric)} against the step" src="{figure}">',
        _element("h2", "What went wrong"),
        _troubles([row for row in runs.rows if row.is_in_trouble or row.status == "interrupted"]),
        *([] if table is runs else [_element("h2", "All runs"), _table(_columns_of(runs))]),
        _element(
            "footer", f"Made by chainer-tb {__version__}, {time.strftime('%Y-%m-%d %H:%M %Z')}."
        ),
    ]
    return (_HEAD + "\n".join(parts) + "\n</html>\n").encode()


def _best_run(table: Table) -> str:
    first = table.rows[0]
    if first.best_step is None:
        return "There is no winner: no run has a finite value."
    ties = sum(row.best == first.best for row in table.rows) - 1
    return (
        f"The best run is {first.run}, with {short_text(first.best)} at step {first.best_step}"
        + f", tied with {ties} more" * bool(ties)
        + ". One run does not show that its setting is the best."
    )


def _columns_of(runs: Table) -> dict[str, list[Any]]:
    """The folders on the sender's machine are nothing to the reader."""
    *kept, (snapshot, _), _ = runs.columns().items()
    names = [os.path.basename(row.snapshot) for row in runs.rows]
    return {name: cells for name, cells in (*kept, (snapshot, names)) if set(cells) != {""}}


def _table(columns: Mapping[str, Sequence[Any]]) -> str:
    kinds = ["number" * all(v is None or is_number(v) for v in cells) for cells in columns.values()]

    def line(tag: str, values: Sequence[Any]) -> str:
        cells = (_element(tag, short_text(v), kind, _MAX_CELL) for v, kind in zip(values, kinds))
        return f"<tr>{''.join(cells)}</tr>\n"

    body = "".join(line("td", values) for values in zip(*columns.values()))
    return f'<div class="table"><table>\n{line("th", list(columns))}{body}</table></div>'


def _troubles(rows: Sequence[Row]) -> str:
    items = []
    for number, row in enumerate(rows):
        pages = row.main.points.pages if row.main.points and number < _MAX_EXPLAINED else {}
        items.append(f"<li><b>{_text(row.run)}</b>: {_text(row.condition)}")
        for tag, title in _PAGES.items():
            if tag in pages:
                lines = _shortened(mask(unescape(pages[tag][1])), _MAX_EXPLANATION).splitlines()
                text = html.escape("\n".join(escaped(line.expandtabs()) for line in lines))
                items.append(f"<details><summary>{title}</summary><pre>{text}</pre></details>")
    if not rows:
        return _element("p", "No run is known to have failed, diverged or stopped early.")
    return "<ul>\n" + "\n".join(items) + "\n</ul>"


def _element(tag: str, text: str, kind: str = "", limit: int = _MAX_EXPLANATION) -> str:
    start = f'{tag} class="{kind}"' if kind else tag
    return f"<{start}>{_text(text, limit)}</{tag}>"


def _text(text: str, limit: int = _MAX_EXPLANATION) -> str:
    return html.escape(escaped(_shortened(mask(text), limit)))


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-limit // 2 :]}"
