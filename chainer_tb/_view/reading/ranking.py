"""`compare`: one row for each run, best first."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Iterable, Sequence

from ..._base.extras import import_extra
from ..._base.files import local_paths
from ..._base.warnings import WarnOnce
from .read import Progress, no_runs_in
from .runs import check_exist
from .sweep import Sweep, Table

if TYPE_CHECKING:
    import pandas

_ARGUMENTS = {"by": "by=KEY", "direction": 'direction="min" or direction="max"'}


def compare(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    by: str | None = None,
    *,
    direction: str | None = None,
) -> pandas.DataFrame:
    """Ranks runs by the best value of one key, in a DataFrame with a row for each.

    The columns are run, status, last_step, best, best_step and last, then the hyperparameters that
    differ, then detail, snapshot and path. ``attrs["by"]`` and ``attrs["direction"]`` say what was
    used. If either is a guess, a warning says so.

    Args:
        paths: As for `read`.
        by: The key. By default a score on held-out data, such as validation accuracy, or else a
            held-out loss, or else the training ones.
        direction: ``"min"`` or ``"max"``. By default it follows from the name of the key.

    Example::

        winner = chainer_tb.compare("experiments").iloc[0]
        print(winner["run"], winner["best"], winner["snapshot"])
    """
    if not (by is None or isinstance(by, str)):
        raise TypeError(f"by must be one key, not {by!r:.60}.")
    if direction not in (None, "min", "max"):
        raise ValueError(f"direction must be 'min' or 'max', not {direction!r:.60}.")
    given, pandas, warn = local_paths(paths, "paths"), import_extra("pandas"), WarnOnce()
    table = rank(given, by, direction, warn)
    for option, guess in table.guesses.items():
        warn(option, f"{guess} Choose with {_ARGUMENTS[option]}.")
    types = {"last_step": "Int64", "best_step": "Int64", "best": float, "last": float}
    columns = table.columns().items()
    frame = pandas.DataFrame({k: pandas.Series(cells, dtype=types.get(k)) for k, cells in columns})
    frame.attrs.update(by=table.by, direction=table.direction)
    return frame


def rank(
    paths: Sequence[Path],
    by: str | None,
    direction: str | None,
    warn: WarnOnce,
    progress: Progress | None = None,
) -> Table:
    """Raises ValueError if there is no run, or if the runs lack the key."""
    check_exist(paths)
    sweep = Sweep(paths, warn)
    sweep.refresh(progress)
    table = sweep.table(by, direction)
    if table.problem or not table.rows:
        raise ValueError(table.problem or no_runs_in(paths))
    return table
