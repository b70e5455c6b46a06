"""Writing files so that neither a crash nor a full disk leaves half of one."""

from __future__ import annotations

import contextlib
import io
import os
import re
from pathlib import Path
from typing import BinaryIO, Iterator

#: Matches what `replacing` leaves behind when it is killed.
TEMPORARY = ".chainer_tb-*.tmp"


def local_path(path: object, argument: str) -> Path:
    """Checks an argument that names a file or folder."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"{argument} must be a path, not {path!r}.")
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", os.fspath(path)):
        raise ValueError(
            f"{argument} is the URL {os.fspath(path)!r}, but only local paths can be written. "
            "Write to a local folder and copy or sync it."
        )
    return Path(path)


def token() -> str:
    """Eight random hex digits, drawn without touching a generator that training may use."""
    return os.urandom(4).hex()


def check_writable(folder: Path, argument: str) -> None:
    """Creates `folder`, or says why nothing can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / TEMPORARY.replace("*", token())
        probe.touch()
        probe.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write to the folder {folder}: {error.strerror}. "
            f"Make it writable or choose another {argument}.",
        ) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that appears at `path`, whole and on disk, if the block succeeds."""
    temporary = path.with_name(TEMPORARY.replace("*", token()))
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Makes new names in `folder` survive a power cut, where the file system allows it."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_all(file: io.FileIO, data: bytes) -> None:
    """An unbuffered write stops short, without an error, as the disk fills."""
    left = memoryview(data)
    while left:
        left = left[file.write(left) :]
