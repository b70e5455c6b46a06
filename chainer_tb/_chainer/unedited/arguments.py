"""A script's hyperparameters: what argparse returned, and the settings files that this names."""

from __future__ import annotations

import contextlib
import importlib
import io
import json
import os
from pathlib import Path
from typing import Any, Iterator, Sequence, Tuple

from ..._base.masking import MASK
from ..._base.warnings import WarnOnce
from ..._record.dashboards.hparams import plain_hparams
from ..._view.logfiles.parsing import describe

#: The words that argparse was given, its result, and the working directory at the time.
Parse = Tuple[Any, Any, str]

#: A larger file holds data, such as annotations, and would take long to parse.
MAX_FILE_BYTES = 1_000_000
_SUFFIXES = (".json", ".yaml", ".yml")


def hparams_of(parses: Sequence[Parse], command_line: list[str], warn: WarnOnce) -> dict[str, Any]:
    """An argument that is too large, or a file that cannot be read, costs only itself."""
    kept: dict[str, Any] = {}
    files: list[tuple[str, Path]] = []
    for name, (value, folder) in _arguments(parses, command_line).items():
        try:
            kept = plain_hparams({**kept, name: value})
        except ValueError as error:
            warn(name, f"The argument {name!r} is left out of the hyperparameters: {error}")
            continue
        if MASK not in str(kept.get(name)):  # As for `--credentials key.json`.
            files += ((name, Path(folder, path)) for path in _paths_in(value))
    for name, path in files:
        try:
            settings = plain_hparams(_read(path))
            kept = plain_hparams({**kept, **{f"{name}.{k}": v for k, v in settings.items()}})
        except (OSError, ValueError) as error:
            warn(path, f"The settings in {path} are left out of the hyperparameters: {error}")
    return kept


def _arguments(parses: Sequence[Parse], command_line: list[str]) -> dict[str, tuple[Any, str]]:
    """The last value of each name. But `parse_args([])` only asks for the defaults."""
    found: dict[str, tuple[Any, str]] = {}
    typed: set[str] = set()
    for words, namespace, folder in parses:
        values = getattr(namespace, "__dict__", {})
        hidden = typed if words == [] else ()
        found.update((name, (v, folder)) for name, v in values.items() if name not in hidden)
        if words is None or (words and words == command_line):
            typed.update(values)
    return found


def _paths_in(value: object) -> Iterator[str]:
    """An argument may be a path, a file that `argparse.FileType` opened, or a list of those."""
    for item in value if isinstance(value, (list, tuple)) else [value]:
        path = getattr(item, "name", None) if isinstance(item, io.IOBase) else item
        if isinstance(path, (str, os.PathLike)) and str(path).lower().endswith(_SUFFIXES):
            yield os.path.expanduser(path)


def _read(path: Path) -> dict[Any, Any]:
    """Raises ValueError with the cause. A file that is yet to be written has no settings."""
    size = 0
    with contextlib.suppress(OSError, ValueError):
        size = path.stat().st_size if path.is_file() else 0
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
    if not size:
        return {}
    parse = json.loads if path.suffix.lower() == ".json" else _parse_yaml
    try:
        document = parse(path.read_bytes())
    except json.JSONDecodeError as error:
        raise ValueError(describe(error)) from None
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None
    return document if isinstance(document, dict) else {}


def _parse_yaml(data: bytes) -> object:
    try:
        yaml = importlib.import_module("yaml")
    except ImportError:
        raise ValueError("reading YAML needs PyYAML. Install it with: pip install pyyaml") from None
    try:
        return yaml.safe_load(data)
    except (ValueError, RecursionError):
        raise
    except Exception as error:  # A wrong value under a tag raises more kinds than YAMLError.
        # The error's own text quotes the line, which may hold a credential.
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "it is not valid YAML")
        raise ValueError(f"line {mark.line + 1}: {cause}" if mark else cause) from None
