"""`compare`: one row for each run, best first."""

from __future__ import annotations

import collections
import difflib
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, NamedTuple, Sequence

import numpy as np

from .._dashboards.configuration import flatten
from .._dashboards.hparams import RECORDED
from .._files import local_paths
from .._recording import status
from .._selection import Selection
from .._warnings import WarnOnce
from . import metrics
from .points import Curve
from .table import Progress, import_pandas, read_runs

if TYPE_CHECKING:
    import pandas

COLUMNS = ("run", "status", "last_step", "best", "best_step", "last")


class Ranking(NamedTuple):
    by: str
    direction: str
    #: `COLUMNS`, then the hyperparameters. None is an empty cell.
    columns: dict[str, list[Any]]


class _Score(NamedTuple):
    best: float | None
    best_step: int | None
    last: float | None


class _Row(NamedTuple):
    name: str
    status: str
    last_step: int | None
    scores: dict[str, _Score]
    hparams: dict[str, Any]


def compare(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    by: str | None = None,
    *,
    direction: str | None = None,
) -> pandas.DataFrame:
    """Ranks runs by the best value of one key, in a DataFrame with a row for each.

    The columns are run, status, last_step, best, best_step and last, then the hyperparameters that
    differ. ``attrs["by"]`` and ``attrs["direction"]`` say what was used.

    Args:
        paths: As for `read`.
        by: The key. By default validation accuracy, or else validation loss, or else the
            training ones.
        direction: ``"min"`` or ``"max"``. By default it follows from the name of the key.

    Example::

        winner = chainer_tb.compare("experiments").iloc[0]
        print(winner["run"], winner["best"], winner["best_step"])
    """
    given, pandas = local_paths(paths, "paths"), import_pandas()
    ranking = rank(given, by, direction, WarnOnce())
    types = {"last_step": "Int64", "best_step": "Int64", "best": float, "last": float}
    columns = ranking.columns.items()
    table = pandas.DataFrame({k: pandas.Series(cells, dtype=types.get(k)) for k, cells in columns})
    table.attrs.update(by=ranking.by, direction=ranking.direction)
    return table


def rank(
    paths: Sequence[Path],
    by: str | None,
    direction: str | None,
    warn: WarnOnce,
    progress: Progress | None = None,
) -> Ranking:
    """Raises ValueError if there is nothing to rank by."""
    if not (by is None or isinstance(by, str)):
        raise TypeError(f"by must be one key, not {by!r:.60}.")
    if direction not in (None, "min", "max"):
        raise ValueError(f"direction must be 'min' or 'max', not {direction!r:.60}.")
    rows: list[_Row] = []
    uses: collections.Counter[str] = collections.Counter()
    for run, points in read_runs(paths, Selection(None), warn, progress):
        curves = points.take_curves()
        uses.update(curves.keys())
        scores = {
            tag: _score(curve, direction or metrics.direction_of(tag))
            for tag, curve in curves.items()
            if tag == by or (by is None and metrics.measure_of(tag))
        }
        ended = None if run.source else status.read(run.folder)
        last_step = max((int(curve.steps[-1]) for curve in curves.values()), default=None)
        hparams = dict(flatten(run.hparams(warn) or {}))
        rows.append(_Row(run.name, ended.word if ended else "unknown", last_step, scores, hparams))

    key = metrics.default_metric(uses) if by is None else by
    if key is None or key not in uses:
        raise ValueError(_say_what_there_is(by, uses))
    direction = direction or metrics.direction_of(key)
    sign, nothing = 1 if direction == "min" else -1, _Score(None, None, None)

    def order(row: _Row) -> tuple[int, float]:
        best = row.scores.get(key, nothing).best
        return (2, 0) if best is None else (1, 0) if math.isnan(best) else (0, sign * best)

    rows.sort(key=order)
    cells = ((r.name, r.status, r.last_step, *r.scores.get(key, nothing)) for r in rows)
    columns = dict(zip(COLUMNS, map(list, zip(*cells))))
    for name in _hparam_columns([row.hparams for row in rows]):
        title = name
        while title in columns:
            title = f"hparams.{title}"
        columns[title] = [row.hparams.get(name) for row in rows]
    return Ranking(key, direction, columns)


def _score(curve: Curve, direction: str) -> _Score:
    is_number, last = ~np.isnan(curve.values), float(curve.values[-1])
    if not is_number.any():
        return _Score(math.nan, None, last)
    steps, values = curve.steps[is_number], curve.values[is_number]
    best = values.argmin() if direction == "min" else values.argmax()
    return _Score(float(values[best]), int(steps[best]), last)


def _hparam_columns(runs: list[dict[str, Any]]) -> list[str]:
    """The user's hyperparameters that differ, then the recorded ones that do not repeat those."""
    names = sorted({name for each in runs for name in each})
    recorded = [name for name in names if name.startswith(f"{RECORDED}.")]
    given = _differing(sorted({*names} - {*recorded}), runs)
    with_recorded = [each for each in runs if not each.keys().isdisjoint(recorded)]

    def cells(name: str) -> tuple[object, ...]:
        return tuple(_meaning(each.get(name)) for each in with_recorded)

    shown = set(map(cells, given))
    return given + [name for name in _differing(recorded, runs) if cells(name) not in shown]


def _differing(names: list[str], runs: list[dict[str, Any]]) -> list[str]:
    """A run that has none of the names says nothing about them."""
    known = set(names)
    runs = [each for each in runs if not known.isdisjoint(each)]
    return [name for name in names if len({each.get(name) for each in runs}) > 1]


def _meaning(value: object) -> object:
    """The arguments "adam" and "1e-3" agree with the class Adam and the number 0.001."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return value.casefold()


def _say_what_there_is(by: str | None, keys: Iterable[str]) -> str:
    known = sorted(keys)
    if not known:
        return "There is no run with a scalar to compare."
    problem = "No key is called a loss or an accuracy" if by is None else f"No run has {by!r}"
    close = difflib.get_close_matches(by or "", known, 5, 0.4) or metrics.leading(known, 5) or known
    return f"{problem}. Compare by one such as {', '.join(map(repr, close[:5]))}."
