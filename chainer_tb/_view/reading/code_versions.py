"""Which runs had the same code."""

from __future__ import annotations

import hashlib
from typing import Mapping, Sequence


def code_versions(runs: Sequence[Mapping[str, str]]) -> list[str | None]:
    """A short name for each run's code, from the checksums of its modules. None if it has none.

    A module that only one of two runs had imported by then does not make them differ.
    """
    keys = [tuple(each.items()) for each in runs]
    versions: list[tuple[str, dict[str, str]]] = []
    names: dict[tuple[tuple[str, str], ...], str] = {}
    for key in sorted(set(filter(None, keys)), key=lambda key: (-len(key), key)):
        same = (each for each in versions if all(each[1].get(k, v) == v for k, v in key))
        version = next(same, None)
        if version is None:
            version = hashlib.sha256(repr(key).encode()).hexdigest()[:7], {}
            versions.append(version)
        version[1].update(key)
        names[key] = version[0]
    return [names.get(key) for key in keys]
