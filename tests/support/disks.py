"""Two ways to fill a disk for real."""

import contextlib
import shutil
import subprocess
import sys

import pytest

from tests.support.children import ROOT, child_env
from tests.support.training import disk_limit


@contextlib.contextmanager
def size_limit(_folder):
    """Yields `fill(room)`, which lets no file grow past `room` bytes. None lifts the limit."""
    with disk_limit() as limit:
        yield limit


@contextlib.contextmanager
def ballast(folder):
    """The same for a folder on a tmpfs: a large file takes all but `room` bytes of it."""
    path = folder.parent / "ballast"

    def fill(room):
        path.write_bytes(b"")
        if room is not None:
            path.write_bytes(bytes(max(0, shutil.disk_usage(folder.parent).free - room)))

    try:
        yield fill
    finally:
        fill(None)


def on_a_tmpfs(folder, code):
    """Runs Python code in a mount namespace of its own, where `folder` is a tmpfs of 4 MB."""
    script = 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("needs unshare, and the right to mount a tmpfs")
    command = [*mounted, sys.executable, "-c", f"import tests.conftest\n{code}"]
    done = subprocess.run(command, capture_output=True, text=True, env=child_env(), cwd=ROOT)
    assert done.returncode == 0, done.stderr[-4000:]
