"""The hyperparameters of a run that tensorboardX, PyTorch or Lightning wrote."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.struct_pb2 import Struct
from tensorboardX.proto.summary_pb2 import Summary

from ..._base.warnings import WarnOnce
from ..._base.yaml_files import parse_yaml
from ..._record.dashboards.hparams import plain_hparams

LIGHTNING_NAME = "hparams.yaml"

_MAX_YAML_BYTES = 1 << 20
_LONG_INTEGER = re.compile(rb"^ *([\w.-]+): (-?[0-9]{16,40})\r?$", re.MULTILINE)


def foreign_hparams(folder: Path, record: bytes, warn: WarnOnce) -> dict[str, Any]:
    """Lightning's file comes first, since the HParams record rounds long integers."""
    path, text = folder / LIGHTNING_NAME, b""
    try:
        if path.is_file():
            if path.stat().st_size > _MAX_YAML_BYTES:
                raise ValueError(f"it is larger than the limit of {_MAX_YAML_BYTES:,} bytes")
            text = path.read_bytes()
            found = parse_yaml(text, has_objects=True)
            if found and isinstance(found, dict):
                return plain_hparams(found)
    except (OSError, ValueError, RecursionError) as error:
        if not record:
            warn(path, f"No hyperparameters from {path}: {error}")
    with contextlib.suppress(DecodeError, ValueError):
        return plain_hparams(_with_exact_integers(_in_record(record), text))
    return {}


def _with_exact_integers(hparams: dict[str, Any], yaml: bytes) -> dict[str, Any]:
    """Takes the digits that the record has rounded from Lightning's file, without PyYAML."""
    exact = {(name.decode(), float(n)): int(n) for name, n in _LONG_INTEGER.findall(yaml)}
    return {
        name: exact.get((name.rpartition("/")[2], value), value) for name, value in hparams.items()
    }


def _in_record(content: bytes) -> dict[str, Any]:
    # tensorboardX 1.8 lacks the plugin's protos. Its session_start_info is field 3, where a Value
    # has bytes, and the hyperparameters in that have the form of a Struct.
    cells = Struct.FromString(Summary.Value.FromString(content).obsolete_old_style_histogram).fields
    found = {}
    for name in sorted(cells):
        kind = cells[name].WhichOneof("kind")
        if kind in ("number_value", "string_value", "bool_value"):
            value = getattr(cells[name], kind)
            is_whole = kind == "number_value" and value.is_integer() and abs(value) <= 2**53
            found[name] = int(value) if is_whole else value
    return found
