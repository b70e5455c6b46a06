"""The folder that takes the place of a Trainer's `out`."""

from __future__ import annotations

import linecache
import os
import re
from pathlib import Path
from typing import Any, Iterable, Mapping, NamedTuple

from ..._base.masking import MASK
from ..._record.dashboards.configuration import flatten

_DEFAULT = "result"
_FOLDER = "_?(dir|directory|folder|root)"
#: The names of an output argument, the most telling first.
_NAMES = (
    f"(out|output|results?)({_FOLDER})?",
    f"(save|log|logs|exp|experiment|run|work|dest|dst|checkpoints?|ckpt|snapshots?|model){_FOLDER}",
    "(out|output|results?|save)_?path",
)
#: Calls that do the same whether or not their folder is there already.
_TOLERANT_MKDIR = re.compile(
    r"(mkdir|makedirs)\(.*exist_ok=True|not \S*(exists|isdir)\((.+)\):\s*\S*(mkdir|makedirs)\(\3\)"
)
_AS_FOLDER = (
    r"(join|isdir|makedirs|mkdir)\(\s*\S*\b{name}\b|\b{name}\W{{1,5}}/|/.*format\(\S*{name}"
)


class OutFolder(NamedTuple):
    """We must not make a path that the script may be about to make, as a folder or as a file.

    Attributes:
        wanted: Where its runs belong.
        for_now: Where they go until `wanted` exists.
    """

    wanted: Path
    for_now: Path

    @classmethod
    def of(cls, hparams: Mapping[str, Any], files: Iterable[str]) -> OutFolder:
        """`files` are those of the script's code."""
        source, default = source_of(files), Path(os.path.abspath(_DEFAULT))
        makes_folders = re.search("(mkdir|makedirs)\\(", _TOLERANT_MKDIR.sub("", source))
        is_named = re.search(f"['\"](\\./)?{_DEFAULT}['\"/]", source)
        is_free = default.is_dir() or not (os.path.lexists(default) or (is_named and makes_folders))
        name, out = _output_argument(hparams) or ("", default)
        if name:
            is_unused = not re.search(rf"(?<![-\w]){name}\b", source)
            is_folder = re.search(_AS_FOLDER.format(name=name), source)
            may_make = is_unused or (is_folder and not makes_folders)
        if out.is_dir() or (may_make if name else is_free):
            return cls(out, out)
        is_inside = default in (out, *out.parents) and not default.is_dir()
        return cls(out, default if is_free and not is_inside else default.parent)


def source_of(files: Iterable[str]) -> str:
    return "".join(line for file in set(files) for line in linecache.getlines(file))


def _output_argument(hparams: Mapping[str, Any]) -> tuple[str, Path] | None:
    """The arguments come before the settings in their files. One that names a file is none."""
    given = sorted(flatten(hparams), key=lambda pair: pair[0].count("."))
    for pattern in _NAMES:
        for key, value in given:
            name = key.rpartition(".")[2]
            if re.fullmatch(pattern, name, re.I) and isinstance(value, str):
                path = Path(os.path.abspath(os.path.expanduser(value)))
                is_odd = value in ("", "-") or re.search(rf"{re.escape(MASK)}|://|[\0{{%\[]", value)
                is_file = os.path.lexists(path) or re.search(r"\.[A-Za-z][A-Za-z0-9]{0,7}$", value)
                if not is_odd and (os.path.isdir(path) or not is_file):
                    return name, path
    return None
