"""The projector reads plain files that its config lists, not events."""

from __future__ import annotations

import io
import re
import shutil
from pathlib import Path
from typing import Any, Container, Dict, Iterable

from google.protobuf import text_encoding

from ..._base import files as _files
from ..._base.names import LABELS, SPRITE, VECTORS
from ..._base.warnings import WarnOnce
from ..migrations import has_no_marker
from ..store import own_files
from ..store.set_aside import SetAside
from ..values.base import EmbeddingFiles

#: An embedding, in a form that a snapshot can hold.
Listing = Dict[str, Any]

EMBEDDINGS = "embeddings"
PROJECTOR_CONFIG = "projector_config.pbtxt"


def name_of(key: str, step: int) -> str:
    return f"{key}:{step:05d}"


def listed_in(folder: Path) -> list[Listing]:
    """Reads back a config that we wrote."""
    path = folder / PROJECTOR_CONFIG
    text = path.read_text("ascii", "replace") if path.is_file() else ""
    blocks = re.findall(r'tensor_name: "(.*)"\n  tensor_path: "(.*)/.*"\n((?:  .*\n)*)}', text)
    return [
        {
            "name": text_encoding.CUnescape(name).decode(),
            "folder": relative,
            "shape": [int(size) for size in re.findall(r"tensor_shape: (\d+)", rest)],
            "labels": "metadata_path" in rest,
            "thumbnail": [int(size) for size in re.findall(r"image_dim: (\d+)", rest)] or None,
        }
        for name, relative, rest in blocks
        if text.startswith(f"# {own_files.SIGNATURE}")
    ]


class Projector:
    """The embeddings of a run. A resume unlists some, but never deletes their files."""

    def __init__(self, folder: Path, listed: Iterable[Listing], warn: WarnOnce) -> None:
        self._warn = warn
        self._folder = folder
        self._listed = {i["name"]: i for i in listed if (folder / i["folder"] / VECTORS).exists()}
        self._can_append = False

    @property
    def listed(self) -> list[Listing]:
        return list(self._listed.values())

    def add(self, key: str, step: int, embedding: EmbeddingFiles) -> None:
        """Saves and lists an embedding. After an OSError, it can be called again."""
        # The key stays out of the path, so no key can lead outside the run.
        name, relative = name_of(key, step), f"{EMBEDDINGS}/{step:08d}.{embedding.token}"
        is_new, folder = name not in self._listed, self._folder / relative
        if is_new or self._listed[name]["folder"] != relative:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                for file_name, data in embedding.files.items():
                    with _files.replacing(folder / file_name) as file:
                        file.write(data)
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            _files.sync_folder(folder.parent)
        self._listed[name] = {
            "name": name,
            "folder": relative,
            "shape": embedding.shape,
            "labels": LABELS in embedding.files,
            "thumbnail": embedding.thumbnail,
        }
        if not (is_new and self._append(self._listed[name])):
            self._can_append = self.write_config()

    def files_of(self, key: str, step: int) -> EmbeddingFiles | None:
        """An embedding as `add` takes it."""
        item = self._listed.get(name_of(key, step))
        if item is None:
            return None
        files = {path.name: path.read_bytes() for path in (self._folder / item["folder"]).iterdir()}
        return EmbeddingFiles(files, item["shape"], item["thumbnail"], _files.token())

    def keep(self, marked: Container[str]) -> None:
        """Unlists what has no marker in the history."""
        items = self._listed.items()
        self._listed = {name: i for name, i in items if name in marked or has_no_marker(i)}

    def write_config(self, aside: SetAside | None = None) -> bool:
        self._can_append = False
        blocks = "".join(map(_block, self._listed.values()))
        text = blocks and f"# {own_files.SIGNATURE}\n{blocks}"
        return own_files.put(self._folder / PROJECTOR_CONFIG, text, aside, self._warn)

    def _append(self, item: Listing) -> bool:
        """Rewriting the config for each embedding would take the square of their number."""
        path = self._folder / PROJECTOR_CONFIG
        if not (self._can_append and path.exists() and path.stat().st_nlink <= 1):
            return False
        self._can_append, size = False, path.stat().st_size
        try:
            with io.FileIO(str(path), "a") as file:
                _files.write_all(file, _block(item).encode())
        except OSError:
            _files.shorten(path, size)
            raise
        self._can_append = True
        return True


def _block(item: Listing) -> str:
    name, folder = text_encoding.CEscape(item["name"].encode(), False), item["folder"]
    fields = [f'tensor_name: "{name}"', f'tensor_path: "{folder}/{VECTORS}"']
    fields += [f"tensor_shape: {size}" for size in item["shape"]]
    if item["labels"]:
        fields.append(f'metadata_path: "{folder}/{LABELS}"')
    if item["thumbnail"]:
        sizes = " ".join(f"single_image_dim: {size}" for size in item["thumbnail"])
        fields.append(f'sprite {{ image_path: "{folder}/{SPRITE}" {sizes} }}')
    return "embeddings {\n" + "".join(f"  {field}\n" for field in fields) + "}\n"
