"""tb_chainer's module of this name, for scripts that import it.

Example::

    from chainer_tb.embedding import add_embedding
"""

from __future__ import annotations

import os
from typing import Any

from ._record.writers.summary_writer import SummaryWriter

__all__ = ["add_embedding"]


def add_embedding(
    mat: Any, save_path: str | os.PathLike[str], metadata: Any = None, label_img: Any = None
) -> None:
    """Adds an embedding to the run in `save_path`, as `SummaryWriter.add_embedding` does.

    Example::

        add_embedding(vectors, "result/embedding", metadata=labels)
    """
    with SummaryWriter(save_path) as writer:
        writer.add_embedding(mat, metadata, label_img)
