"""Checksums of the script and of the user's own modules. Their text is never stored."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import sysconfig
import time
import types

from .._base.process_hooks import IMPORTED_AT

#: An editable install of these lies outside site-packages.
_LIBRARIES = ("chainer_tb", "chainer", "chainermn", "chainerx", "cupy")

#: By name: what tells a module from its reload, and its checksum if it is the user's.
_seen: dict[str, tuple[object, str | None]] = {}
_own: set[str] = set()
#: All that were imported at the last call.
_names: list[str] = []


def checksums() -> dict[str, str]:
    """By the name of the module. Each file is read once, as its module is."""
    names = list(sys.modules)
    # A script may open a writer each epoch, and comparing lists is quicker than making sets.
    new = set() if names == _names else set(names) - _seen.keys()
    for name in new | _own:
        module = sys.modules.get(name)
        is_module = issubclass(type(module), types.ModuleType)
        # A lazy module must not load.
        known = object.__getattribute__(module, "__dict__") if is_module else {}
        path = known.get("__file__")  # Python takes the script's away as it ends.
        spec = known.get("__spec__") or path
        if name not in _seen or (path and _seen[name][0] is not spec):
            _seen[name] = spec, _checksum(name, path)
            _own.update([name] if _seen[name][1] else [])
    _names[:] = names
    return {name: _seen[name][1] or "" for name in sorted(_own) if name in sys.modules}


def is_own(module: str, path: str) -> bool:
    """Whether a module and its file are the user's, and no library's."""
    is_source = module == "__main__" or path.endswith(".py")
    is_installed = "-packages" + os.sep in path or path.startswith(_installed_folders())
    return is_source and not is_installed and module.partition(".")[0] not in _LIBRARIES


def _checksum(name: str, path: object) -> str | None:
    # `multiprocessing` gives the script this second name.
    if not isinstance(path, str) or name == "__mp_main__" or not is_own(name, path):
        return None
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        checksum = hashlib.sha256(file.read().replace(b"\r\n", b"\n")).hexdigest()[:12]
        # The process may be running the file as it was before.
        is_edited = IMPORTED_AT < os.fstat(file.fileno()).st_mtime <= time.time()
        return checksum + " (edited after the start)" * is_edited
    return None


@functools.lru_cache(maxsize=None)
def _installed_folders() -> tuple[str, ...]:
    folders = os.path.dirname(os.__file__), sysconfig.get_path("scripts")
    return tuple(os.path.join(folder, "") for folder in folders)
