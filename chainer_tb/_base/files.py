"""Writing files so that neither a crash nor a full disk leaves half of one."""

from __future__ import annotations

import contextlib
import errno
import io
import itertools
import os
import re
import shutil
from pathlib import Path
from typing import BinaryIO, Iterable, Iterator, NamedTuple

from .masking import mask

#: Matches what `replacing` leaves behind when it is killed.
TEMPORARY = ".chainer_tb-*.tmp"

#: How a mount says that it lacks an operation.
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM}


class Stamp(NamedTuple):
    """Changes when a file does."""

    nanoseconds: int
    size: int
    inode: int


def local_path(path: object, argument: str) -> Path:
    """Checks an argument that names a file or folder."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"{argument} must be a path, not {path!r}.")
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", os.fspath(path)):
        raise ValueError(
            f"{argument} is the URL {mask(os.fspath(path))!r}, but only local paths can be used. "
            "Write to a local folder and copy or sync it."
        )
    return Path(path)


def local_paths(paths: object, argument: str) -> list[Path]:
    """The same for one path or several."""
    is_one = isinstance(paths, (str, bytes, os.PathLike)) or not isinstance(paths, Iterable)
    found = [local_path(path, argument) for path in ([paths] if is_one else paths)]  # type: ignore[attr-defined]
    if not found:
        raise ValueError(f"{argument} is empty. Give at least one path.")
    return found


def names_in(folder: Path) -> list[str]:
    """The names in a folder, which need not exist."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def numbered(name: str) -> Iterator[Path]:
    """`name`, then `name-2`, `name-3` and so on."""
    return (Path(f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))


def new_folder(candidates: Iterable[Path]) -> Path:
    """Makes the first folder that does not exist. Of several processes, only one gets each."""
    for folder in candidates:
        try:
            folder.mkdir(parents=True)
        except OSError:  # If the name is free, writing there will report the cause.
            if os.path.lexists(folder):
                continue
        break
    return folder


def stamp_of(path: Path | str) -> Stamp | None:
    """None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp(status.st_mtime_ns, status.st_size, status.st_ino)


def stamps_in(folder: Path, names: Iterable[str]) -> list[tuple[str, Stamp]]:
    """The name and the stamp of each of these files that exists."""
    found = ((name, stamp_of(os.path.join(folder, name))) for name in names)
    return [(name, stamp) for name, stamp in found if stamp]


def token() -> str:
    """Eight random hex digits, drawn without touching a generator that training may use."""
    return os.urandom(4).hex()


def check_writable(folder: Path, argument: str) -> None:
    """Says why `folder`, which need not exist, cannot hold our files. Leaves nothing behind."""
    nearest = folder.absolute()
    while not nearest.exists() and nearest != nearest.parent:
        nearest = nearest.parent
    first, second = _temporary(nearest), _temporary(nearest)
    way_out = f"Make it writable or choose another {argument}."
    try:
        try:
            with io.FileIO(first, "w") as file:
                file.write(b".")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                return  # Room may come. Until then, it costs a warning.
            raise
        way_out = (
            "Its file system cannot rename or append. Choose a local folder as "
            f"{argument}, and copy or sync that."
        )
        os.replace(first, second)
        with io.FileIO(second, "a") as file:
            file.write(b".")
    except OSError as error:
        message = f"Cannot write to the folder {folder}: {error.strerror}. {way_out}"
        raise OSError(error.errno, message) from error
    finally:
        remove(first)
        remove(second)


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Yields a file that appears whole at `path` if the block succeeds.

    If `durable`, it also survives a power cut.
    """
    folder = os.path.dirname(path) or os.curdir
    temporary = _temporary(folder)
    try:
        with open(temporary, "xb") as file:
            yield file
            if durable:
                file.flush()
                sync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        remove(temporary)
        raise
    if durable:
        sync_folder(folder)


def copy_part(source: Path, start: int, end: int, target: Path) -> None:
    """Makes `target`, which may be `source`, hold those bytes of `source`."""
    with replacing(target) as writer, source.open("rb") as reader:
        reader.seek(start)
        for at in range(start, end, 1 << 20):
            writer.write(reader.read(min(1 << 20, end - at)))


def copy_open(file: io.FileIO, target: Path) -> None:
    """Saves a file that has lost its name."""
    with replacing(target) as writer:
        file.seek(0)
        shutil.copyfileobj(file, writer)


def shorten(path: Path, size: int) -> None:
    """Cuts a closed file to `size` bytes, but not for its other names, as after ``cp -al``."""
    status = path.stat()
    if status.st_size <= size:
        return
    if status.st_nlink <= 1:
        with _where_supported(), path.open("r+b") as file:
            os.ftruncate(file.fileno(), size)
            sync(file.fileno())
            return
    copy_part(path, 0, size, path)


def remove(path: Path | str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def sync(descriptor: int) -> None:
    with _where_supported():
        os.fsync(descriptor)


def sync_folder(folder: Path | str) -> None:
    """Makes new names in `folder` survive a power cut, where the file system allows it."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_all(file: io.FileIO, data: bytes) -> None:
    """An unbuffered write stops short, without an error, as the disk fills."""
    done = file.write(data)
    while done < len(data):
        done += file.write(memoryview(data)[done:])


def _temporary(folder: Path | str) -> str:
    """A string, since making a `Path` takes as long as creating a small file."""
    return os.path.join(folder, TEMPORARY.replace("*", token()))


@contextlib.contextmanager
def _where_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
