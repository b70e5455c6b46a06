"""`read` and `compare`, which give pandas the points of some runs and their ranking."""

from __future__ import annotations

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Sequence

import numpy as np

from ..._base.extras import import_extra
from ..._base.files import local_paths
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce
from ..logfiles.discovery import LOG_NAMES
from .points import Points
from .runs import StoredRun, check_exist, stored_runs
from .setting_table import REPEATED, SettingTable, has_repeated_settings
from .sweep import Progress, Sweep, Table

if TYPE_CHECKING:
    import pandas

COLUMNS = ("run", "tag", "step", "wall_time", "value")
_ARGUMENTS = {"by": "by=KEY", "direction": 'direction="min" or direction="max"'}


def read(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    entries: str | Iterable[str] | None = None,
) -> pandas.DataFrame:
    """Reads scalars into a DataFrame with the columns run, tag, step, wall_time and value.

    It takes no lock and writes nothing, so a run may be live or read-only. The rows are sorted by
    run and tag, and then by step. They are the points that TensorBoard shows.

    Args:
        paths: A run, a result folder, a log or a tree of them, or a list of those. Event files may
            be ours, tensorboardX's, PyTorch's or TensorFlow's.
        entries: The tags to read, as names or glob patterns. By default, all.

    Example::

        points = chainer_tb.read("experiments", "validation/main/accuracy")
        points.pivot(index="step", columns="run", values="value").plot()
    """
    given, selection = local_paths(paths, "paths"), Selection(entries)
    pandas = import_extra("pandas")
    runs = read_runs(given, selection, WarnOnce())
    found = [(run.name, each) for run, points in runs for each in points.take_sorted()]
    sizes = np.array([each.values.size for _, each in found], np.int64)
    tags = [tag for _, each in found for tag in each.tags]
    lengths = np.array([len(each.steps) for _, each in found for _ in each.tags], np.int64)
    texts = [([name for name, _ in found], sizes), (tags, lengths)]
    columns = [pandas.Series(each, dtype=str).array.repeat(counts) for each, counts in texts]
    numbers = [np.empty(sizes.sum(), kind) for kind in (np.int64, np.float64, np.float64)]
    for (_, each), end in zip(found, sizes.cumsum()):
        for column, part in zip(numbers, (each.steps, each.wall_times, each.values.T)):
            column[end - each.values.size : end].reshape(len(each.tags), -1)[...] = part
    return pandas.DataFrame(dict(zip(COLUMNS, columns + numbers)), copy=False)


def read_runs(
    paths: Sequence[Path],
    selection: Selection,
    warn: WarnOnce,
    progress: Progress | None = None,
    log_names: Sequence[str] = LOG_NAMES,
) -> Iterator[tuple[StoredRun, Points]]:
    """One run at a time, by name. A wrong path raises at once."""
    runs = stored_runs(paths, log_names, warn)

    def read_each() -> Iterator[tuple[StoredRun, Points]]:
        tags: set[str] = set()
        for done, run in enumerate(runs):
            if progress is not None:
                progress(done, len(runs))
            points = run.read(selection, warn)
            if points is not None:
                tags.update(points.all_tags)
                yield run, points
        if runs:
            selection.warn_unmatched(tags, warn)
        else:
            warn("none", no_runs_in(paths, log_names))

    return read_each()


def no_runs_in(paths: Sequence[Path], log_names: Sequence[str]) -> str:
    return (
        f"There is no event file and no log in {', '.join(map(str, paths))}. If your log is not "
        f"called {' or '.join(log_names)}, give its path, or its name with --log-name."
    )


def compare(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    by: str | Iterable[str] | None = None,
    *,
    direction: str | None = None,
    group: bool | str | Iterable[str] = False,
) -> pandas.DataFrame:
    """Ranks runs by the best value of one key, in a DataFrame with a row for each.

    The columns are run, status, last_step, best, best_step and last, then the hyperparameters that
    differ, then detail, snapshot and path. ``attrs["by"]`` and ``attrs["direction"]`` say what was
    used. If either is a guess, a warning says so.

    Args:
        paths: As for `read`.
        by: The key. By default a score on held-out data, such as validation accuracy, or else a
            held-out loss, or else the training ones. A list gives one metric under several names.
        direction: ``"min"`` or ``"max"``. By default it follows from the name of the key.
        group: True gives a row for each setting, best mean first, with the columns setting, runs,
            mean, std, min, max and best_run. A list of names groups by those hyperparameters
            alone. ``attrs["clear"]`` says whether the winner beats every other setting in Welch's
            test, and ``attrs["verdict"]`` says so in a sentence.

    Example::

        winner = chainer_tb.compare("experiments").iloc[0]
        print(winner["run"], winner["best"], winner["snapshot"])
        print(chainer_tb.compare("experiments", group=True).attrs["verdict"])
    """
    keys = _names(by, "by")
    if direction not in (None, "min", "max"):
        raise ValueError(f"direction must be 'min' or 'max', not {direction!r:.60}.")
    names = [] if isinstance(group, (bool, np.bool_)) else _names(group, "group")
    given, warn = local_paths(paths, "paths"), WarnOnce()
    import_extra("pandas")
    from .ranking_frame import Ranking

    runs = rank(given, keys, direction, warn)
    for option, guess in runs.guesses.items():
        warn(option, f"{guess} Choose with {_ARGUMENTS[option]}.")
    if group:
        settings = SettingTable(runs, names)
        if settings.guess:
            warn("group", settings.guess)
        types: dict[str, Any] = dict.fromkeys(("mean", "std", "min", "max"), float)
        frame = Ranking.of(settings.columns(), types, f"{settings.title}. {settings.verdict}")
        frame.attrs.update(clear=settings.is_clear, verdict=settings.verdict)
    else:
        types = {"last_step": "Int64", "best_step": "Int64", "best": float, "last": float}
        hint = f" {REPEATED} group=True ranks the settings." * has_repeated_settings(runs)
        frame = Ranking.of(runs.columns(), types, f"{runs.title}.{hint}")
    frame.attrs.update(by=runs.by if runs.by[1:] else runs.metric or None, direction=runs.direction)
    return frame


def rank(
    paths: Sequence[Path],
    by: Sequence[str],
    direction: str | None,
    warn: WarnOnce,
    progress: Progress | None = None,
    log_names: Sequence[str] = LOG_NAMES,
) -> Table:
    """Raises ValueError if there is no run, or if the runs lack the key."""
    check_exist(paths)
    sweep = Sweep(paths, warn, log_names)
    was_collecting = gc.isenabled()
    gc.disable()  # Reading makes many objects and no cycles, so looking for those only costs time.
    try:
        sweep.refresh(progress)
        table = sweep.table(by, direction)
    finally:
        if was_collecting:
            gc.enable()
    if table.problem or not table.rows:
        raise ValueError(table.problem or no_runs_in(paths, log_names))
    return table


def _names(given: object, argument: str) -> list[str]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    names: list[Any] = [] if given is None else [given] if is_one else list(given)  # type: ignore[call-overload]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be a name or a list of names, not {given!r:.60}.")
    return names
