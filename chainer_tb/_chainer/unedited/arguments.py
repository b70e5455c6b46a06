"""A script's hyperparameters: its arguments, and the settings files that they name."""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import Any, Sequence

from ..._base.masking import MASK
from ..._base.parses import Parse
from ..._base.warnings import WarnOnce
from ..._base.yaml_files import parse_yaml
from ..._record.dashboards.hparams import plain_hparams
from ..._view.logfiles.parsing import describe

_COMMAND_LINE = "command_line"


def hparams_of(parses: Sequence[Parse], command_line: list[str], warn: WarnOnce) -> dict[str, Any]:
    """An argument that is too large, or a file that cannot be read, costs only itself."""
    kept: dict[str, Any] = {}
    files: list[tuple[str, Path, Parse]] = []
    for name, (value, parse) in _arguments(parses, command_line).items():
        try:
            kept = plain_hparams({**kept, name: value})
        except ValueError as error:
            warn(name, f"The argument {name!r} is left out of the hyperparameters: {error}")
            continue
        if parse is None:
            words = (word if word == MASK else shlex.quote(word) for word in kept[name])
            kept[name] = " ".join(words)
        elif MASK not in str(kept.get(name)):  # As for `--credentials key.json`.
            files += ((name, path, parse) for path in parse.paths_in(value))
    for name, path, parse in files:
        try:
            settings = plain_hparams(_settings_in(parse.read(path), path))
            kept = plain_hparams({**kept, **{f"{name}.{k}": v for k, v in settings.items()}})
        except (OSError, ValueError) as error:
            warn(path, f"The settings in {path} are left out of the hyperparameters: {error}")
    return kept


def _arguments(
    parses: Sequence[Parse], command_line: list[str]
) -> dict[str, tuple[Any, Parse | None]]:
    """The last value of each name. But `parse_args([])` only asks for the defaults.

    If no parser has understood all of the command line, that is an argument too.
    """
    found: dict[str, tuple[Any, Parse | None]] = {}
    typed: set[str] = set()
    is_understood = not command_line
    for parse in parses:
        hidden = typed if parse.words == [] else ()
        found.update((name, (v, parse)) for name, v in parse.values.items() if name not in hidden)
        if parse.words is None or (parse.words and parse.words == command_line):
            typed.update(parse.values)
            is_understood |= not parse.rest
    if not is_understood:
        found.setdefault(_COMMAND_LINE, (command_line, None))
    return found


def _settings_in(content: bytes | OSError, path: Path) -> dict[Any, Any]:
    """Raises ValueError or OSError with the cause."""
    if isinstance(content, OSError):
        raise content
    parse = json.loads if path.suffix.lower() == ".json" else parse_yaml
    try:
        document = parse(content) if content else None
    except json.JSONDecodeError as error:
        raise ValueError(describe(error)) from None
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None
    return document if isinstance(document, dict) else {}
