"""Triangle meshes and point clouds."""

from __future__ import annotations

import json
from typing import Any, Mapping

import numpy as np
from tensorboardX.proto.plugin_mesh_pb2 import MeshPluginData

from ..tfevents import encoding
from ..tfevents.contents import Kind
from . import pixels
from .base import MAX_TENSOR_BYTES, Array, Note, Value, float_tensor, on_host, shape_error


class Mesh(Value):
    """A triangle mesh, or a point cloud if it has no faces.

    Each array may be a Variable or a function, and may have a leading batch axis.

    Args:
        vertices: Shape (V, 3).
        faces: Shape (F, 3), as indices into `vertices`.
        colors: Shape (V, 3), as floats in 0..1 or integers in 0..255.
        config: The scene, as three.js settings under "camera", "lights" and "material".

    Example::

        chainer_tb.report({"cloud": chainer_tb.Mesh(points, colors=rgb)})
    """

    _kind = Kind.MESH
    _max_bytes = MAX_TENSOR_BYTES

    def __init__(
        self,
        vertices: Any,
        *,
        faces: Any = None,
        colors: Any = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self._vertices = vertices
        self._faces = faces
        self._colors = colors
        self._config = config

    def _encode(self, tag: str, note: Note) -> bytes:
        vertices = _batched(self._vertices, "vertices", None)
        parts = {"VERTEX": vertices}
        if self._faces is not None:
            faces = parts["FACE"] = _batched(self._faces, "faces", len(vertices))
            if not ((faces >= 0) & (faces < vertices.shape[1])).all():
                raise ValueError(f"faces must index the {vertices.shape[1]} vertices")
        if self._colors is not None:
            colors = _batched(self._colors, "colors", len(vertices))
            if colors.shape != vertices.shape:
                raise shape_error("colors", colors.shape[1:], f"{vertices.shape[1:]}, one a vertex")
            parts["COLOR"] = pixels.to_bytes(colors, (0, 255 if colors.dtype.kind in "iu" else 1))
        # The dashboard waits for every part that the field `components` names, and for all three
        # without it. tensorboardX's proto lacks that field, number 7.
        components = bytes([7 << 3, sum(1 << MeshPluginData.ContentType.Value(p) for p in parts)])
        config = json.dumps(dict(self._config or {}), default=lambda array: array.tolist())
        values = []
        for part, array in parts.items():
            data = MeshPluginData(
                name=tag, content_type=part, json_config=config, shape=array.shape
            )
            content = data.SerializeToString() + components
            tensor = float_tensor(array)
            values.append(encoding.plugin_value(f"{tag}_{part}", "mesh", tensor, content))
        return encoding.summary_body(*values)


def _batched(data: Any, name: str, batch: int | None) -> Array:
    array = on_host(data, name, MAX_TENSOR_BYTES // 4)
    fits = array.ndim == 2 or (array.ndim == 3 and batch in (None, len(array)))
    if not (fits and array.size and array.shape[-1] == 3):
        raise shape_error(name, array.shape, f"(N, 3) or ({batch or 'B'}, N, 3)")
    return array if array.ndim == 3 else np.broadcast_to(array, (batch or 1, *array.shape))
