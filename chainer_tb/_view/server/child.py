"""The script of the server process, up to the start of TensorBoard.

TensorBoard's data server listens on a port of its own, and asks for no token. So this process
opens the board's port, and then moves into a network namespace that nobody else is in. Linux
allows that only while there is one thread, so nothing but the standard library is imported first.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import importlib
import json
import os
import shutil
import signal
import socket
import struct
import sys
import threading
import time
from pathlib import Path

#: Lines that the owner looks for in the output.
PORT_IN_USE, NO_DATA_SERVER = "The port is in use.", "The data server stays off."

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def max_open_files() -> int:
    """How many files the server may have open. The usual limit is lower, but can be raised."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS names no hard limit, but may refuse more than this.
    return max(soft, 10_240) if hard == resource.RLIM_INFINITY else hard


def main() -> None:
    with open(0, "rb", buffering=0, closefd=False) as stdin:  # What follows the line must stay.
        home, scratch, host, port, is_fast, setup = json.loads(stdin.readline())
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    if home not in sys.path:
        sys.path.insert(0, home)
    listener = _listen(host, port)
    if is_fast and setup["token"] and not _isolate():
        is_fast = False
        print(NO_DATA_SERVER, flush=True)
    _allow_more_files()
    threading.Thread(target=_end_with_owner, args=[scratch], daemon=True).start()
    # tensorboardX 1.8 defines this message under TensorBoard's name, and protobuf allows only one.
    mesh = importlib.import_module("tensorboard.plugins.mesh.plugin_data_pb2")
    sys.modules["tensorboardX.proto.plugin_mesh_pb2"] = mesh
    sys.argv += [f"--host={host}", "--port=0", *["--load_fast=false"] * (not is_fast)]
    importlib.import_module("chainer_tb._view.server.board").main(setup, listener)


def _listen(host: str, port: int) -> socket.socket:
    try:
        with socket.socket() as probe:  # Some systems would let us take a port from its holder.
            if port and not probe.connect_ex(("127.0.0.1", port)):
                sys.exit(PORT_IN_USE)
        listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
        listener.bind((host, port))
        listener.listen(128)
    except (OSError, OverflowError) as error:
        is_busy = getattr(error, "errno", None) == errno.EADDRINUSE
        sys.exit(PORT_IN_USE if is_busy else f"it cannot listen on {host}:{port}: {error}")
    return listener


def _isolate() -> bool:
    """A forked process tries first, since a failure halfway cannot be undone."""
    if sys.platform != "linux":
        return False
    reading, writing = os.pipe()  # An exit status is lost where the owner ignores SIGCHLD.
    trial = os.fork()
    if not trial:
        try:
            _enter_own_network()
            os.write(writing, b".")
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as answer, contextlib.suppress(ChildProcessError):
        has_worked = bool(answer.read())
        os.waitpid(trial, 0)
    if has_worked:
        _enter_own_network()
    return has_worked


def _enter_own_network() -> None:
    """Raises OSError where that is not allowed, as in most containers."""
    import fcntl

    unshare, user, group = ctypes.CDLL(None).unshare, os.geteuid(), os.getegid()
    if unshare(_CLONE_NEWNET):
        # This needs no privilege, but root would lose its right to read other users' runs.
        if user == 0 or unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
            raise OSError("Network namespaces are not allowed.")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))


def _allow_more_files() -> None:
    """The data server keeps every event file open."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files(), hard))


def _end_with_owner(scratch: str) -> None:
    """The end of stdin says that the owner has gone. A byte first says that it only wants a stop.

    Its process id cannot, because the Python of a Windows venv is a launcher that stands between.
    """
    if not os.read(0, 1):
        shutil.rmtree(scratch, ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)  # TensorBoard tidies up, and its data server ends with it.
    time.sleep(3)
    os._exit(0)


if __name__ == "__main__":
    main()
