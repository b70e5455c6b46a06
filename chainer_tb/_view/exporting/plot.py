"""The metric against the step, for the best runs or settings, as a figure for a paper."""

from __future__ import annotations

import io
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._base.cells import escaped
from ..._base.extras import import_extra
from ..._base.masking import mask
from ..reading.rows import Row
from ..reading.setting_table import SettingTable
from ..reading.sweep import Table
from .bands import Band, band_of

FORMATS = ("pdf", "svg", "png")

#: Okabe and Ito's colours for the colour-blind, less the yellow, which is faint on white.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
#: These tell the lines apart in black and white too.
_MARKERS = "os^Dv*"
#: Names in Japanese or Chinese need one of these. The figure takes those that are installed.
_OTHER_FONTS = ("Noto Sans CJK JP", "IPAexGothic", "Hiragino Sans", "Yu Gothic", "Microsoft YaHei")
_STYLE = {
    "font.size": 9,
    "text.usetex": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
}
#: Values that span more than this factor get a logarithmic axis.
_WIDEST_LINEAR = 1000


class _Line(NamedTuple):
    label: str
    band: Band


def format_of(path: Path) -> str:
    kind = path.suffix[1:].lower()
    if kind not in FORMATS:
        raise ValueError(f"{path} must end in .pdf, .svg or .png.")
    return kind


def figure_of(table: Table | SettingTable, kind: str) -> bytes:
    """`kind` is one of `FORMATS`. It uses no window, and leaves matplotlib's settings alone."""
    matplotlib, installed = import_extra("matplotlib"), import_extra("matplotlib.font_manager")
    fonts = {font.name for font in installed.fontManager.ttflist}.intersection(_OTHER_FONTS)
    runs = table if isinstance(table, Table) else table.runs
    lines, caption = _of_runs(table) if isinstance(table, Table) else _of_settings(table)
    with matplotlib.rc_context({**_STYLE, "font.family": ["sans-serif", *sorted(fonts)]}):
        figure = import_extra("matplotlib.figure").Figure(figsize=(5.5, 3.2))
        axes = figure.subplots()
        handles = [_draw(axes, line.band, number) for number, line in enumerate(lines)]
        axes.set_xlabel(_step_label(runs.rows))
        axes.set_ylabel(_literal(runs.metric, 45))
        axes.locator_params(axis="x", integer=True)
        axes.grid(color="#e5e5e5", linewidth=0.6)
        _choose_scale(axes, lines)
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "frameon": False}
        columns = 2 if len(lines) > 3 and max(len(line.label) for line in lines) < 32 else 1
        legend = axes.legend(handles, ["."] * len(lines), ncol=columns, title=caption, **place)
        legend.get_title().set_multialignment("center")
        # A label that begins with an underscore would be left out, so each is set only now.
        for text, line in zip(legend.get_texts(), lines):
            text.set_text(_literal(line.label, 70))
        file = io.BytesIO()
        figure.savefig(file, format=kind, dpi=300, bbox_inches="tight")
    return file.getvalue()


def _of_runs(table: Table) -> tuple[list[_Line], str]:
    def label(row: Row) -> str:
        return f"{row.run} ({row.status})" if row.is_cut_short or row.is_in_trouble else row.run

    rows = [row for row in table.rows if row.best_step is not None][: len(_COLOURS)]
    lines = [_Line(label(row), _band([row])) for row in rows]
    return lines, _selection(len(lines), len(table.rows), "runs")


def _of_settings(table: SettingTable) -> tuple[list[_Line], str]:
    lines, has_fewer = [], False
    for group, counted in [each for each in table.settings if each.counted][: len(_COLOURS)]:
        total = len(group.rows)
        count = f"{len(counted)} of " * (len(counted) < total) + f"{total} run" + "s" * (total > 1)
        lines.append(_Line(f"{group.name} ({count})", _band(counted)))
        has_fewer |= bool(_is_partial(lines[-1].band).any())
    notes = [
        _selection(len(lines), len(table.settings), "settings"),
        "Mean \N{PLUS-MINUS SIGN} standard deviation over runs",
        "Dotted where only some of the runs have a value" * has_fewer,
    ]
    return lines, "\n".join(filter(None, notes))


def _selection(shown: int, total: int, what: str) -> str:
    if not shown:
        return "No run has a finite value"
    return f"The best {shown} of {total} {what}" if shown < total else ""


def _band(rows: list[Row]) -> Band:
    return band_of([row.metric[0].curve(row.metric[1]) for row in rows if row.metric])


def _is_partial(band: Band) -> Any:
    return (band.counts > 0) & (band.counts < band.counts.max(initial=0))


def _draw(axes: Any, band: Band, number: int) -> Any:
    steps, mean, std, _ = band
    colour, depth = _COLOURS[number], 3 - number / 10  # The best lies on top.
    axes.fill_between(steps, mean - std, mean + std, color=colour, alpha=0.18, linewidth=0)
    if _is_partial(band).any():
        axes.plot(steps, mean, ":", color=colour, linewidth=1.2, zorder=depth)
    whole = np.where(_is_partial(band), np.nan, mean)
    drawn = np.flatnonzero(np.isfinite(whole))
    marks = {"marker": _MARKERS[number], "markevery": drawn[:: len(drawn) // 12 + 1].tolist()}
    return axes.plot(
        steps, whole, color=colour, linewidth=1.4, markersize=3.5, zorder=depth, **marks
    )[0]


def _choose_scale(axes: Any, lines: list[_Line]) -> None:
    values = np.concatenate([[], *(line.band.mean for line in lines)])
    values = values[np.isfinite(values)]
    if len(values) and 0 < _WIDEST_LINEAR * values.min() < values.max():
        axes.set_yscale("log")


def _step_label(rows: list[Row]) -> str:
    """A trainer's log has both counts, and the one that is the step is no curve."""
    clocks = {"elapsed_time", "epoch", "iteration"}
    missing = {frozenset(clocks - row.tags.keys()) for row in rows if row.metric}
    units = {frozenset(["iteration"]): " (iterations)", frozenset(["epoch"]): " (epochs)"}
    return "Step" + (units.get(missing.pop(), "") if len(missing) == 1 else "")


def _literal(text: str, width: int) -> str:
    """Between dollar signs, matplotlib would read a formula."""
    lines = textwrap.wrap(escaped(mask(text)), width, max_lines=3, placeholder=" ...")
    return "\n".join(lines).replace("$", r"\$")
