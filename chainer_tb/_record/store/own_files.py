"""Files whose names are fixed, so that a user or another tool may have taken them."""

from __future__ import annotations

from pathlib import Path

from ..._base.files import replacing
from ..._base.warnings import WarnOnce
from .set_aside import SetAside

#: Stands near the start of each such file that we write.
SIGNATURE = "written by chainer_tb"


def put(path: Path, text: str, aside: SetAside | None, warn: WarnOnce) -> bool:
    """Makes `path` hold `text`, or removes it if that is empty. The old text goes to `aside`.

    Returns False if the file is someone else's.
    """
    data = text.encode()
    old = path.read_bytes() if path.exists() else None
    if old == data or (old is None and not data):
        return True
    if old is not None and SIGNATURE.encode() not in old[:60]:
        if data:
            warn(path, f"{path} is not ours, so it is left as it is. Move it away to get ours.")
        return False
    if old is not None and aside is not None:
        aside.copy(path)
    if data:
        with replacing(path) as file:
            file.write(data)
    else:
        path.unlink()
    return True
