"""Repairs Chainer while it is imported, on a Python, NumPy or setuptools that is newer than it.

Until something imports Chainer, this imports neither it nor NumPy.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import sys
import types
from typing import Any, Callable, ContextManager, Iterator

#: Contexts in which Chainer's `__init__` will run, outermost first. `chainer-tb run` adds one.
contexts: list[Callable[[], ContextManager[None]]] = []


class ImportWrap:
    """Runs the import of a module inside a context. Put it first on `sys.meta_path`.

    A script that only looks the module up gets its real location.
    """

    def __init__(self, name: str, around: Callable[[], ContextManager[None]]) -> None:
        self._name, self._around = name, around

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec is not None and spec.has_location:
            loader, spec.loader = spec.loader, copy.copy(spec.loader)
            spec.loader.exec_module = functools.partial(self._execute, loader)
        return spec

    def _execute(self, loader: Any, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = loader
        with self._around():
            loader.exec_module(module)
        if self in sys.meta_path:
            sys.meta_path.remove(self)


@contextlib.contextmanager
def _around_chainer() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for context in contexts:
            stack.enter_context(context())
        stack.enter_context(_repairing())
        yield


@contextlib.contextmanager
def _repairing() -> Iterator[None]:
    """Supplies what Chainer needs and these versions lack. NumPy is left as it was."""
    import numpy as np

    if not _environment_check_can_run():
        # The real module only warns about versions.
        stand_in = types.ModuleType("chainer._environment_check")
        vars(stand_in)["check"] = lambda: None
        sys.modules[stand_in.__name__] = stand_in
    if "sctypes" in vars(np):
        yield
    else:
        vars(np)["sctypes"] = {
            "int": [np.int8, np.int16, np.int32, np.int64],
            "float": [np.float16, np.float32, np.float64, np.longdouble],
        }
        try:
            yield
            # From Chainer 6, this module reads `np.sctypes`, at import and again in backward.
            as_strided = sys.modules.get("chainer.functions.array.as_strided")
            if as_strided is not None:
                vars(as_strided)["np"] = types.SimpleNamespace(**vars(np))
        finally:
            del vars(np)["sctypes"]
    _sum_in_float64(sys.modules["chainer"].Summary)


def _environment_check_can_run() -> bool:
    try:
        importlib.import_module("numpy.distutils.system_info")
        importlib.import_module("pkg_resources")
    except Exception:  # A mismatched distutils fails in several ways.
        return False
    return True


def _sum_in_float64(summary: Any) -> None:
    """NumPy 2 keeps a sum in its terms' dtype, which ruins LogReport's mean of float16."""
    import numpy as np

    if np.__version__.startswith("1."):
        return
    add = summary.add

    def widen(number: Any) -> Any:
        narrow = isinstance(number, (np.ndarray, np.generic)) and number.ndim == 0
        return np.float64(number) if narrow and number.dtype.kind == "f" else number

    @functools.wraps(add)
    def add_wide(self: Any, *args: Any, **kwargs: Any) -> None:
        add(self, *map(widen, args), **{name: widen(given) for name, given in kwargs.items()})

    summary.add = add_wide


if hasattr(sys.modules.get("chainer"), "Summary"):
    _sum_in_float64(sys.modules["chainer"].Summary)
else:
    sys.meta_path.insert(0, ImportWrap("chainer", _around_chainer))
