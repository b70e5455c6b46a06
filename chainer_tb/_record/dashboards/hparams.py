"""Hyperparameters as plain values: bounded, free of addresses and of credentials."""

from __future__ import annotations

import argparse
import dataclasses
import enum
import math
import numbers
import os
import re
import types
from typing import Any, Mapping

import numpy as np

from ..._base import arrays
from ..._base.masking import mask_settings
from ..._base.numbers import from_tensor
from ..tfevents.encoding import valid_text

MAX_VALUES = 100_000
MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 100
#: The key of the hyperparameters that come from the trainer, and not from the user.
RECORDED = "Trainer"
#: The same for an unedited script that has no trainer.
RECORDED_OF_LOOP = "Loop"
RECORDED_PREFIXES = f"{RECORDED}.", f"{RECORDED_OF_LOOP}."

_CONTAINERS = Mapping, list, tuple, set, frozenset
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class NonFinite(str):
    """NaN or Inf, spelled out because JSON cannot hold it."""


def plain_hparams(hparams: object) -> dict[str, Any]:
    """A masked copy of `hparams` that JSON can hold. Raises ValueError if it is past a limit."""
    plain = mask_settings(_Copier().copy(hparams, "hparams"))
    if not isinstance(plain, dict):
        raise TypeError(
            "hparams must be a dict, an argparse.Namespace or a dataclass instance, "
            f"not {type(hparams).__name__}."
        )
    return plain


class _Copier:
    def __init__(self) -> None:
        self._values = self._characters = 0
        self._open: dict[int, str] = {}

    def copy(self, given: Any, path: str) -> Any:
        value = _unwrapped(given)
        if not (isinstance(value, _CONTAINERS) or arrays.is_array(value)):
            return self._leaf(value, path)
        if id(given) in self._open:
            raise ValueError(f"{path} is {self._open[id(given)]} again. Remove that cycle.")
        if len(self._open) >= MAX_DEPTH:
            raise ValueError(f"{path:.60}... is nested deeper than the limit of {MAX_DEPTH}.")
        if (
            self._values + (value.size if isinstance(value, np.ndarray) else len(value))
            > MAX_VALUES
        ):
            raise _too_large(path, f"{MAX_VALUES:,} values")
        self._values += len(value)
        self._open[id(given)] = path
        if isinstance(value, Mapping):
            names = (self._counted(_text(key), path) for key in value)
            plain: Any = {
                name: self.copy(item, f"{path}.{name:.40}")
                for name, item in zip(names, value.values())
            }
        else:
            plain = [self.copy(item, path) for item in arrays.to_host(value)]
        del self._open[id(given)]
        return sorted(plain, key=repr) if isinstance(value, (set, frozenset)) else plain

    def _leaf(self, value: Any, path: str) -> Any:
        if isinstance(value, enum.Enum):
            return value.name
        if isinstance(value, (bool, np.bool_)):
            return bool(value)
        if isinstance(value, numbers.Integral):
            return int(value)
        if isinstance(value, (float, np.floating)):
            number = float(str(value))  # float32 0.1 stays 0.1.
            return number if math.isfinite(number) else NonFinite(number)
        if value is None or isinstance(value, NonFinite):
            return value
        return self._counted(_text(value), path)

    def _counted(self, text: str, path: str) -> str:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise _too_large(path, f"{MAX_CHARACTERS:,} characters")
        return valid_text(text)


def _unwrapped(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
        return vars(value)
    value = from_tensor(arrays.array_of(value))
    is_scalar = arrays.is_array(value) and not value.ndim
    return _unwrapped(arrays.to_host(value)[()]) if is_scalar else value


def _text(value: object) -> str:
    if isinstance(value, (str, bytes)):
        return str(value[: MAX_CHARACTERS + 1])
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    try:
        text = str(getattr(value, "__name__", value))
        return type(value).__name__ if text == object.__repr__(value) else _ADDRESS.sub("", text)
    except Exception:
        return type(value).__name__


def _too_large(path: str, limit: str) -> ValueError:
    return ValueError(f"{path:.80} takes hparams past their limit of {limit}. Leave it out.")
