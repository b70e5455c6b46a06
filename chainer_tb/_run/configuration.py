"""A run's hyperparameters, as a row in HParams, a Text page and a config.json."""

from __future__ import annotations

import argparse
import dataclasses
import enum
import json
import math
import numbers
import os
import time
import types
from typing import Any, Iterator, Mapping

import numpy as np
from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData
from tensorboardX.proto.tensor_pb2 import TensorProto

from .._events import encoding, pinned
from .._events.folder import RunFolder
from .._events.set_aside import SetAside
from .._values.text import escape, text_value
from .._warnings import WarnOnce
from . import own_files

CONFIG_NAME = "config.json"


def plain_hparams(hparams: object) -> dict[str, Any]:
    """A copy of `hparams` that JSON can hold."""
    plain = _plain(hparams)
    if not isinstance(plain, dict):
        raise TypeError(
            "hparams must be a dict, an argparse.Namespace or a dataclass instance, "
            f"not {type(hparams).__name__}."
        )
    return plain


class Configuration:
    """Sections of plain values, with "hparams" among them. A run without any has no sections."""

    def __init__(self, sections: Mapping[str, Any]) -> None:
        self._sections = sections
        self._events: list[bytes] = []
        if sections:
            values = [_hparams_value(sections["hparams"]), _page(sections)]
            self._events = [encoding.event(time.time(), 0, encoding.summary_body(*values))]

    def __bool__(self) -> bool:
        return bool(self._sections)

    def is_in(self, folder: RunFolder) -> bool:
        return pinned.is_pinned(folder, self._events)

    def write(self, folder: RunFolder, author: str, aside: SetAside, warn: WarnOnce) -> None:
        """Replaces the configuration that the folder had."""
        document = {"about": own_files.SIGNATURE, **self._sections}
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n" if self._sections else ""
        pinned.pin(folder, author, self._events, aside)
        own_files.put(folder.path / CONFIG_NAME, text, aside, warn)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
        value = vars(value)
    elif isinstance(value, np.floating):
        value = float(str(value))  # float32 0.1 stays 0.1.
    elif isinstance(value, np.ndarray):
        value = list(value) if value.ndim else _plain(value[()])

    if isinstance(value, Mapping):
        return {encoding.valid_text(str(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if value is None or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = (
        os.fsdecode(value) if isinstance(value, os.PathLike) else getattr(value, "__name__", value)
    )
    return encoding.valid_text(str(text))


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, (dict, list)):
            yield prefix + key, json.dumps(value, ensure_ascii=False)
        else:
            yield prefix + key, value


def _hparams_value(hparams: Mapping[str, Any]) -> Any:
    # With no experiment record, TensorBoard takes the union of columns and the run's own metrics.
    data = HParamsPluginData()
    data.session_start_info.SetInParent()
    for key, value in _flatten(hparams):
        cell = data.session_start_info.hparams[key]
        if isinstance(value, bool):
            cell.bool_value = value
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
            cell.number_value = value
        else:
            cell.string_value = str(value)
    nothing = TensorProto(dtype="DT_FLOAT", float_val=[0.0], tensor_shape={})
    content = data.SerializeToString(deterministic=True)
    return encoding.plugin_value("_hparams_/session_start_info", "hparams", nothing, content)


def _page(sections: Mapping[str, Any]) -> Any:
    # HTML, because Markdown leaves the inside of an HTML block alone.
    page = ""
    for title, values in sections.items():
        if values:
            rows = "".join(
                f"<tr><td>{escape(key)}</td><td><code>{escape(str(value))}</code></td></tr>"
                for key, value in _flatten(values)
            )
            page += f"<h3>{title}</h3>\n\n<table><tbody>{rows}</tbody></table>\n\n"
    return text_value("chainer_tb/config", page)
