"""Which runs are seeds of one setting."""

from __future__ import annotations

import collections
import difflib
import re
from typing import Any, Hashable, NamedTuple, Sequence

from ..._base.cells import short_text
from ..._base.warnings import listed
from ..._record.dashboards.hparams import RECORDED, RECORDED_PREFIXES
from .code_versions import code_versions
from .hparam_columns import hparam_columns
from .incidentals import incidental_names, is_seed, without_incidentals, without_seed
from .rows import Row

#: A run that failed before its first update has no count.
_PARAMETERS = f"{RECORDED}.parameters"
_NUMBERED = re.compile(r"(.*?[^0-9.])([0-9]{1,6})")


class Group(NamedTuple):
    name: str
    hparams: dict[str, Any]
    code: str | None
    rows: list[Row]


class Grouping(NamedTuple):
    groups: list[Group]
    #: The hyperparameters that differ between them.
    columns: list[str]
    #: What was guessed. It is empty if nothing was.
    guess: str


def grouped(rows: Sequence[Row], names: Sequence[str] = ()) -> Grouping:
    """By setting, or else by the hyperparameters `names` alone. The rows keep their order."""
    if names:
        _check_names(names, rows)
        settings = [{name: row.hparams.get(name) for name in names} for row in rows]
        return Grouping(_named(rows, settings, [None] * len(rows), {}, names), list(names), "")
    dropped = incidental_names([(row.hparams, row.path) for row in rows])
    settings = [_setting_of(row, dropped) for row in rows]
    _fill_in_counts(settings)
    codes = code_versions([row.code for row in rows])
    codes = codes if len(set(codes) - {None}) > 1 else [None] * len(rows)
    stems, guess = _stems(rows, settings)
    _adopt(rows, settings, codes, stems)
    columns = hparam_columns(settings)
    return Grouping(_named(rows, settings, codes, stems, columns), columns, guess)


def seed_of(row: Row) -> Hashable:
    """It is the same for two runs only if both are known to have had the same seeds."""
    seeds = {name: value for name, value in row.hparams.items() if is_seed(name)}
    is_fixed = any(type(value) in (int, float) and value >= 0 for value in seeds.values())
    is_random = any(value is None or value == -1 for value in seeds.values())
    return tuple(sorted(seeds.items())) if is_fixed and not is_random else row.path


def _check_names(names: Sequence[str], rows: Sequence[Row]) -> None:
    known = sorted({name for row in rows for name in row.hparams})
    for name in (name for name in names if name not in known):
        close = [each for each in known if each.endswith(f".{name}")]
        close = close or difflib.get_close_matches(name, known, 5, 0.4) or known
        hint = f"Group by one such as {listed(close)}." if known else "They have none at all."
        raise ValueError(f"No run has the hyperparameter {name!r}. {hint}")


def _setting_of(row: Row, dropped: set[str]) -> dict[str, Any]:
    kept = ((name, value) for name, value in row.hparams.items() if name not in dropped)
    cleaned = ((name, without_incidentals(name, value, row.path)) for name, value in kept)
    return {name: value for name, value in cleaned if value is not None and value != ""}


def _fill_in_counts(settings: list[dict[str, Any]]) -> None:
    """Gives a run the count of parameters on which all that are otherwise the same agree."""
    keys = [frozenset(item for item in each.items() if item[0] != _PARAMETERS) for each in settings]
    counts = collections.defaultdict(set)
    for key, each in zip(keys, settings):
        if _PARAMETERS in each:
            counts[key].add(each[_PARAMETERS])
    for key, each in zip(keys, settings):
        if len(counts[key]) == 1:
            each[_PARAMETERS] = next(iter(counts[key]))


def _stems(rows: Sequence[Row], settings: list[dict[str, Any]]) -> tuple[dict[str, str], str]:
    """For the runs that their folders must tell apart, their names without the seed, by path.

    What a trainer knows by itself need not be all that the user has varied. So its runs go by
    their folders too, if those are named after their seeds.
    """
    stems, series = {}, collections.defaultdict(list)
    for row, setting in zip(rows, settings):
        if all(name.startswith(RECORDED_PREFIXES) for name in setting):
            stem, numbered = without_seed(row.run), _NUMBERED.fullmatch(row.run)
            if stem != row.run or not row.hparams:
                stems[row.path] = stem
            if stem == row.run and numbered:
                series[frozenset(setting.items()), numbered[1]].append((int(numbered[2]), row))
    # One series, as trial0 to trial9, is as likely a search. Several that count up are seeds.
    counting = [key for key, found in series.items() if 1 < len(found) >= max(n for n, _ in found)]
    alike = collections.Counter(setting for setting, _ in counting)
    guessed = [(key[1], row) for key in counting if alike[key[0]] > 1 for _, row in series[key]]
    if not guessed:
        return stems, ""
    for start, row in guessed:
        stems[row.path] = re.sub(r"[-_/ ]*((?<=[-_/ ])(run|trial|version)[-_]?)?$", "", start)
    example = min(row.run for _, row in guessed)
    return stems, (
        f"Taking the last number in names such as {example!r} as a seed is a guess. To settle it, "
        "put 'seed' before the number, or record hyperparameters."
    )


def _adopt(
    rows: Sequence[Row], settings: list[dict[str, Any]], codes: list[Any], stems: dict[str, str]
) -> None:
    """A run that was killed before it recorded anything joins those that are named like it."""
    relatives = collections.defaultdict(list)
    for index, row in enumerate(rows):
        if row.hparams:
            relatives[without_seed(row.run)].append(index)
    for index, row in enumerate(rows):
        first, *rest = relatives.get(without_seed(row.run)) or [index]
        agree = all((settings[i], codes[i]) == (settings[first], codes[first]) for i in rest)
        if not row.hparams and not row.tags and first != index and agree:
            settings[index], codes[index] = settings[first], codes[first]
            if rows[first].path not in stems:
                del stems[row.path]


def _named(
    rows: Sequence[Row],
    settings: list[dict[str, Any]],
    codes: Sequence[str | None],
    stems: dict[str, str],
    columns: Sequence[str],
) -> list[Group]:
    groups: dict[Hashable, Group] = {}
    for row, setting, code in zip(rows, settings, codes):
        stem = stems.get(row.path)
        key = frozenset(setting.items()), code, stem
        groups.setdefault(key, Group(stem or "", setting, code, [])).rows.append(row)
    uses = collections.Counter(group.name for group in groups.values())

    def name_of(group: Group) -> str:
        if group.name and uses[group.name] == 1:
            return group.name
        values = [(name, group.hparams.get(name)) for name in columns] + [("code", group.code)]
        parts = (f"{name}={short_text(value)}" for name, value in values if value is not None)
        otherwise = "all runs" if len(groups) == 1 else f"like {group.rows[0].run}"
        return ", ".join(filter(None, (group.name, *parts))) or otherwise

    return [group._replace(name=name_of(group)) for group in groups.values()]
