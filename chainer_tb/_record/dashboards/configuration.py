"""A run's hyperparameters, as a row in HParams, a Text page and a config.json.

TensorBoard believes the first hyperparameter record that it reads, and no marker purges it. So
the record has an event file outside the history, which can be emptied without cutting the curves.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any, Iterator, Mapping

from google.protobuf.struct_pb2 import Struct
from tensorboardX.proto.tensor_pb2 import TensorProto

from ..._base.files import replacing
from ..._base.warnings import WarnOnce
from ..store import own_files
from ..store.folder import CONFIG_SUFFIX, RunFolder
from ..store.history import data_events
from ..store.set_aside import SetAside
from ..tfevents import encoding, records
from ..values.text import table, text_value
from .hparams import NonFinite, plain_hparams

CONFIG_NAME = "config.json"
HPARAMS_TAG = "_hparams_/session_start_info"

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
        found = [event for each in folder.config_ids() for event, _ in data_events(folder, each)]
        is_same = all(map(encoding.same_content, found, self._events))
        return is_same and len(found) == len(self._events)

    def write(self, folder: RunFolder, author: str, aside: SetAside, warn: WarnOnce) -> None:
        """Replaces the folder's configuration. Live readers then need a new history file."""
        document = {"about": own_files.SIGNATURE, **self._sections}
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n" if self._sections else ""
        if not self.is_in(folder):
            for file_id in folder.config_ids():
                aside.cut(file_id, 0)
            if self._events:
                # No START here: the next file's would then be the second, and purge step 0.
                header = encoding.file_header(time.time(), purge_from=None)
                with replacing(folder.file(folder.new_id(author) + CONFIG_SUFFIX)) as file:
                    file.write(records.frame([*header, *self._events]))
        own_files.put(folder.path / CONFIG_NAME, text, aside, warn)


def sections_in(folder: Path) -> dict[str, Any]:
    """What our config.json in `folder` holds, unmasked. It is empty if there is none."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        with open(os.path.join(folder, CONFIG_NAME), "rb", buffering=0) as file:
            document: dict[str, Any] = json.loads(file.read())
        if document["about"] == own_files.SIGNATURE and type(document["hparams"]) is dict:
            return document
    return {}


def hparams_in(folder: Path) -> dict[str, Any] | None:
    """Those of the run in `folder`, if it has any."""
    with contextlib.suppress(ValueError, LookupError):
        return plain_hparams(sections_in(folder)["hparams"])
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
    return encoding.plugin_value(HPARAMS_TAG, "hparams", nothing, content)


def _page(sections: Mapping[str, Any]) -> Any:
    filled = ((title, values) for title, values in sections.items() if values)
    page = "".join(f"<h3>{title}</h3>\n\n{table(flatten(values))}" for title, values in filled)
    return text_value("chainer_tb/config", page)
