"""Imports Chainer on a Python, NumPy or setuptools that is newer than it."""

from __future__ import annotations

import functools
import importlib
import sys
import types
from typing import Any

import numpy as np

_SCTYPES = {
    "int": [np.int8, np.int16, np.int32, np.int64],
    "float": [np.float16, np.float32, np.float64, np.longdouble],
}


def import_chainer() -> None:
    """Imports Chainer, standing in for only what this stack lacks."""
    if "chainer" not in sys.modules and not _environment_check_can_run():
        # The real module only warns about versions.
        stand_in = types.ModuleType("chainer._environment_check")
        vars(stand_in)["check"] = lambda: None
        sys.modules[stand_in.__name__] = stand_in
    if "sctypes" in vars(np):
        importlib.import_module("chainer")
    else:
        _import_with_sctypes()
    if int(np.__version__.split(".")[0]) >= 2:
        _sum_in_float64(sys.modules["chainer"].Summary)


def _environment_check_can_run() -> bool:
    try:
        importlib.import_module("numpy.distutils.system_info")
        importlib.import_module("pkg_resources")
    except Exception:  # A mismatched distutils fails in several ways.
        return False
    return True


def _import_with_sctypes() -> None:
    """`as_strided` reads `np.sctypes` at import and in backward. NumPy is left as it was."""
    vars(np)["sctypes"] = _SCTYPES
    try:
        importlib.import_module("chainer")
        as_strided = sys.modules.get("chainer.functions.array.as_strided")  # From Chainer 6.
        if as_strided is not None:
            vars(as_strided)["np"] = types.SimpleNamespace(**vars(np))
    finally:
        del vars(np)["sctypes"]


def _sum_in_float64(summary: Any) -> None:
    """NumPy 2 keeps a sum in its terms' dtype, which ruins LogReport's mean of float16."""
    add = summary.add

    def widen(number: Any) -> Any:
        narrow = isinstance(number, (np.ndarray, np.generic)) and number.ndim == 0
        return np.float64(number) if narrow and number.dtype.kind == "f" else number

    @functools.wraps(add)
    def add_wide(self: Any, *args: Any, **kwargs: Any) -> None:
        add(self, *map(widen, args), **{name: widen(given) for name, given in kwargs.items()})

    summary.add = add_wide
