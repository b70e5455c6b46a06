"""Which hyperparameters get a column."""

from __future__ import annotations

from typing import Any

from ..._record.dashboards.hparams import RECORDED_PREFIXES


def hparam_columns(runs: list[dict[str, Any]]) -> list[str]:
    """The user's hyperparameters that differ, then the recorded ones that do not repeat those."""
    names = sorted({name for each in runs for name in each})
    recorded = [name for name in names if name.startswith(RECORDED_PREFIXES)]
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
