"""The packages that only some features need, and how to install one that is missing."""

from __future__ import annotations

import importlib
import sys
from typing import Any

#: Chainer builds only with an older setuptools. Imported by itself, it also needs NumPy 1.
_FOR_CHAINER = 'pip install "setuptools<74" wheel && pip install --no-build-isolation "chainer<8"'
_FOR_CHAINER += ' "numpy<2"' if sys.version_info < (3, 12) else ""


def import_extra(module: str) -> Any:
    """Imports a module. If its package is missing, the ImportError says how to install it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (module, package):
            raise
        raise ModuleNotFoundError(how_to_install(package), name=package) from None


def how_to_install(package: str) -> str:
    if package == "chainer":
        return f"This needs Chainer, which is not installed. Install it with: {_FOR_CHAINER}"
    extra = "view" if package == "tensorboard" else package
    return (
        f"This needs {package}, which is not installed. It comes with the extra "
        f"chainer-tb[{extra}], or with: pip install {package}"
    )
