"""Pictures that are already saved as files."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Callable, Sequence

import numpy as np
import PIL.Image

from ..tfevents.contents import Kind
from . import pixels
from .base import MAX_MEDIA_BYTES, Note, Value, check_size

#: The formats that TensorBoard shows, and whether a file has its end. Pillow cannot be relied on
#: for that, since many scripts set its LOAD_TRUNCATED_IMAGES.
_IS_WHOLE: dict[str, Callable[[bytes], bool]] = {
    "PNG": lambda data: b"IEND" in data[-4096:],
    "JPEG": lambda data: data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda"),
    "GIF": lambda data: data.endswith(b"\0;"),
}


def read_bytes(path: Path) -> bytes:
    check_size("it", path.stat().st_size, MAX_MEDIA_BYTES, "bytes")
    return path.read_bytes()


def checked(data: bytes) -> bytes:
    """A whole picture in a format that TensorBoard shows. Raises if `data` is none."""
    try:
        picture = PIL.Image.open(io.BytesIO(data))
    except OSError:
        raise ValueError("it is not a picture that Pillow can read") from None
    with picture:
        values = picture.width * picture.height * len(picture.getbands())
        check_size("it", values, pixels.MAX_VALUES, "values")
        is_whole = _IS_WHOLE.get(picture.format or "")
        if is_whole is not None and not is_whole(data):
            raise ValueError("its end is missing")
        picture.load()
        return data if is_whole is not None else pixels.save(picture.convert("RGBA"))


class ImageFiles(Value):
    """The results of `checked`. One is shown as it is, and several make a grid."""

    _kind = Kind.PICTURE

    def __init__(self, contents: Sequence[bytes]) -> None:
        self._contents = contents

    def _encode(self, tag: str, note: Note) -> bytes:
        if len(self._contents) == 1:
            return pixels.image_body(tag, self._contents[0])
        pictures = [PIL.Image.open(io.BytesIO(data)) for data in self._contents]
        values = sum(4 * each.width * each.height for each in pictures)
        check_size("the grid", values, pixels.MAX_VALUES, "values")
        sheet = pixels.grid([np.asarray(each.convert("RGBA")) for each in pictures])
        return pixels.image_body(tag, pixels.png(sheet))
