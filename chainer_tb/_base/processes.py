"""Names a process so that another can later tell whether it still runs."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import sys
from pathlib import Path
from typing import Any

import psutil

_BOARD = os.path.join("chainer_tb", "_view", "server", "child.py")


class HiddenError(LookupError):
    """A process has that id, but is hidden from this user. So it may be another one."""


def this_process() -> dict[str, Any]:
    """An id is used again, so the start time belongs to the name."""
    return _describe(os.getpid())


def find(described: dict[str, Any]) -> psutil.Process | None:
    """The live process that `this_process` described. None if it has ended.

    Raises:
        LookupError: This host cannot tell. It is a `HiddenError` if the id is at least in use.
    """
    if not isinstance(described, dict) or described["host"] != _host():
        raise LookupError("The process belongs to another host.")
    return find_here(described["id"], described["started"], described["after_boot"])


def find_here(process_id: int, started: float, after_boot: float = -1) -> psutil.Process | None:
    """The same for a process of this host."""
    try:
        is_from_this_boot = started > psutil.boot_time() - 3
        process = psutil.Process(process_id)
        is_same = abs(process.create_time() - started) < 3
        # Setting the clock moves a start time on Linux, but not its distance from the boot.
        is_same |= abs(process.create_time() - psutil.boot_time() - after_boot) < 0.005
        return process if is_same and process.status() != psutil.STATUS_ZOMBIE else None
    except (psutil.NoSuchProcess, psutil.AccessDenied):
        # With the mount option hidepid, /proc has nothing on other users' processes.
        if is_from_this_boot and _is_in_use(process_id):
            raise HiddenError from None
        return None
    except (psutil.Error, TypeError, ValueError, OverflowError) as error:
        raise LookupError("The process cannot be inspected.") from error


def seconds_used(process: psutil.Process) -> float:
    """The processor time of a process and of all that it has started, except for our board."""
    found = [process, *process.children(recursive=True)]
    seconds, left_out = 0.0, set()
    for each in found:  # Parents come before their children.
        with contextlib.suppress(psutil.Error):
            if each.ppid() in left_out or any(w.endswith(_BOARD) for w in each.cmdline()[:2]):
                left_out.add(each.pid)
            else:
                seconds += sum(each.cpu_times()[:4])
    return seconds


def _is_in_use(process_id: int) -> bool:
    if sys.platform == "win32":
        return bool(psutil.pid_exists(process_id))
    try:
        os.kill(process_id, 0)  # This sends nothing. On Linux, psutil would ask /proc instead.
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)
    return process_id > 0


@functools.lru_cache(maxsize=1)
def _describe(process_id: int) -> dict[str, Any]:
    with contextlib.suppress(psutil.Error, OSError, RuntimeError):  # /proc may be missing.
        started = psutil.Process(process_id).create_time()
        times = {"started": started, "after_boot": started - psutil.boot_time()}
        return {"host": _host(), "id": process_id, **times}
    return {}


@functools.lru_cache(maxsize=1)
def _host() -> list[str]:
    """Machines may share a name, and each container counts its processes anew."""
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        # A part is enough, and the whole id is confidential.
        parts.append(Path("/etc/machine-id").read_bytes()[:8].decode(errors="replace"))
    with contextlib.suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/pid"))
    return parts
