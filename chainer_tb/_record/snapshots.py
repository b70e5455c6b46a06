"""An extension's state in a trainer snapshot: a format version and one JSON document."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Dict

import numpy as np

from .._base.arrays import is_a
from .migrations import upgrade_state

if TYPE_CHECKING:
    import chainer

State = Dict[str, Any]

#: Raise this only together with a step in `migrations.py` and a new fixture in the tests.
FORMAT_VERSION = 1


def is_saving(serializer: chainer.AbstractSerializer) -> bool:
    return is_a(serializer, "chainer", "Serializer")


def save_state(serializer: chainer.Serializer, state: State) -> None:
    serializer("format_version", FORMAT_VERSION)
    # Bytes, because HDF5 cannot hold NumPy's strings.
    serializer("state", np.frombuffer(json.dumps(state).encode(), np.uint8))


def load_state(deserializer: chainer.Deserializer) -> State:
    """The saved state. It is empty if the snapshot is older than the extension."""
    try:
        version = deserializer("format_version", 0)
    except (KeyError, ValueError):  # How npz and HDF5 say that a key is missing.
        return {}
    if version > FORMAT_VERSION:
        raise RuntimeError(
            f"This snapshot has chainer_tb format version {version}, but this release reads up to "
            f"version {FORMAT_VERSION}. Upgrade chainer-tb to resume from it."
        )
    # None asks for the array as it was saved, whatever its length.
    saved = deserializer("state", None)
    return {} if saved is None else upgrade_state(json.loads(saved.tobytes()))
