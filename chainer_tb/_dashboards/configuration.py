"""A run's hyperparameters, as a row in HParams, a Text page and a config.json."""

from __future__ import annotations

import contextlib
import json
import time
from pathlib import Path
from typing import Any, Iterator, Mapping

from google.protobuf.struct_pb2 import Struct
from tensorboardX.proto.tensor_pb2 import TensorProto

from .._store import own_files, pinned
from .._store.folder import RunFolder
from .._store.set_aside import SetAside
from .._tfevents import encoding
from .._values.text import table, text_value
from .._warnings import WarnOnce
from .hparams import NonFinite, plain_hparams

CONFIG_NAME = "config.json"

_SESSION_START_INFO = 3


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


def hparams_in(folder: Path) -> dict[str, Any] | None:
    """Those of the run in `folder`, if it has any."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        document = json.loads((folder / CONFIG_NAME).read_bytes())
        if document["about"] == own_files.SIGNATURE:
            return plain_hparams(document["hparams"])
    return None


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{key}.")
        elif isinstance(value, (dict, list)):
            yield prefix + key, json.dumps(value, ensure_ascii=False)
        else:
            yield prefix + key, value


def _hparams_value(hparams: Mapping[str, Any]) -> Any:
    # With no experiment record, TensorBoard takes the union of columns and the run's own metrics.
    cells = Struct()
    for key, value in flatten(hparams):
        # TensorBoard cannot sort a column that mixes these, as text, with numbers.
        if value is not None and not isinstance(value, NonFinite):
            is_exact = not isinstance(value, int) or abs(value) <= 2**53
            cells[key] = value if is_exact else str(value)
    # A session_start_info of only hyperparameters has the bytes of a Struct. Unlike the plugin's
    # own proto, that is there in tensorboardX 1.8 too.
    content = encoding.field(_SESSION_START_INFO, cells.SerializeToString(deterministic=True))
    nothing = TensorProto(dtype="DT_FLOAT", float_val=[0.0], tensor_shape={})
    return encoding.plugin_value("_hparams_/session_start_info", "hparams", nothing, content)


def _page(sections: Mapping[str, Any]) -> Any:
    filled = ((title, values) for title, values in sections.items() if values)
    page = "".join(f"<h3>{title}</h3>\n\n{table(flatten(values))}" for title, values in filled)
    return text_value("chainer_tb/config", page)
