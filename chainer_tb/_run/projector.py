"""The projector reads plain files that its config lists, not events."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from .._events.set_aside import SetAside
from .._files import replacing, sync_folder, token
from .._values.embedding import LABELS, SPRITE, VECTORS, EmbeddingFiles
from .._warnings import WarnOnce
from . import own_files


class Projector:
    """The embeddings of a run. A resume unlists some, but never deletes their files.

    Attributes:
        listed: What the config shows, in a form that a snapshot can hold.
    """

    def __init__(self, folder: Path, listed: list[dict[str, Any]], warn: WarnOnce) -> None:
        self._warn = warn
        self._folder = folder
        self.listed = [item for item in listed if (folder / item["folder"] / VECTORS).exists()]

    def add(self, tag: str, step: int, embedding: EmbeddingFiles) -> None:
        # The tag stays out of the path, so no tag can lead outside the run.
        relative = f"embeddings/{step:08d}-{token()}"
        folder = self._folder / relative
        try:
            folder.mkdir(parents=True)
            for name, data in embedding.files.items():
                with replacing(folder / name) as file:
                    file.write(data)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        sync_folder(folder.parent)
        self.listed.append(
            {
                "name": f"{tag}:{step:05d}",
                "folder": relative,
                "shape": embedding.shape,
                "labels": LABELS in embedding.files,
                "thumbnail": embedding.thumbnail,
            }
        )
        self.write_config()

    def write_config(self, aside: SetAside | None = None) -> None:
        blocks = "".join(map(_block, self.listed))
        text = blocks and f"# {own_files.SIGNATURE}\n{blocks}"
        own_files.put(self._folder / "projector_config.pbtxt", text, aside, self._warn)


def _block(item: dict[str, Any]) -> str:
    name = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in item["name"].encode()
    )
    folder = item["folder"]
    fields = [f'tensor_name: "{name}"', f'tensor_path: "{folder}/{VECTORS}"']
    fields += [f"tensor_shape: {size}" for size in item["shape"]]
    if item["labels"]:
        fields.append(f'metadata_path: "{folder}/{LABELS}"')
    if item["thumbnail"]:
        sizes = " ".join(f"single_image_dim: {size}" for size in item["thumbnail"])
        fields.append(f'sprite {{ image_path: "{folder}/{SPRITE}" {sizes} }}')
    return "embeddings {\n" + "".join(f"  {field}\n" for field in fields) + "}\n"
