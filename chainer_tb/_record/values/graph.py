"""What the Graphs dashboard shows: a computation graph, and the cost of each node."""

from __future__ import annotations

import collections
import re
from typing import Any, Mapping, Sequence

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.graph_pb2 import GraphDef

from ..tfevents.contents import Kind
from ..tfevents.encoding import field, number_field
from .base import Note, Value


class Graph(Value):
    """Collects nodes. It keeps names, shapes and dtypes, and no arrays."""

    _kind = Kind.GRAPH

    def __init__(self) -> None:
        self._graph = GraphDef(versions={"producer": 22})
        self._uses: collections.Counter[str] = collections.Counter()
        self._names: set[str] = set()

    def __len__(self) -> int:
        return len(self._names)

    def add(self, path: str, op: str, inputs: Sequence[str], outputs: Sequence[Any]) -> str:
        """Adds a node, nested by the slashes in `path`. Returns its unique name."""
        # A colon would mean an output's number, and a caret a control edge.
        name = path = re.sub(r"[^\w./-]", "_", path)
        while name in self._names:
            self._uses[path] += 1
            name = f"{path}_{self._uses[path]}"
        self._names.add(name)
        # TensorBoard takes an op with such a name for a constant or a summary, and drops its edges.
        op = re.sub("Const|Summary$", lambda word: f" {word[0].lower()}", op).strip()
        node = self._graph.node.add(name=name, op=op, input=inputs)
        arrays = [output for output in outputs if output is not None]
        for output in outputs:
            shape = node.attr["_output_shapes"].list.shape.add(unknown_rank=output is None)
            for size in () if output is None else output.shape or ():
                shape.dim.add(size=size)
        node.attr["shape"].s = ", ".join(str(array.shape) for array in arrays).encode()
        node.attr["dtype"].s = ", ".join(str(array.dtype) for array in arrays).encode()
        return name

    def _encode(self, tag: str, note: Note) -> bytes:
        body: bytes = Event(graph_def=self._graph.SerializeToString()).SerializeToString()
        return body


class Timings(Value):
    """Takes the seconds and the output bytes of each node, by its name in the graph."""

    _kind = Kind.TIMINGS

    def __init__(self, nodes: Mapping[str, tuple[float, float]]) -> None:
        self._nodes = nodes

    def _encode(self, tag: str, note: Note) -> bytes:
        # tensorboardX lacks these protos: RunMetadata holds StepStats, which holds DeviceStepStats.
        parts, start = [field(1, b"/device:CPU:0")], 1
        # TensorBoard shows the span of a group, so its nodes lie end to end.
        for name in sorted(self._nodes, key=lambda name: name.split("/")):
            seconds, size = self._nodes[name]
            micros = max(1, round(seconds * 1e6))
            # NodeExecStats: node_name, all_start_micros, all_end_rel_micros, memory.total_bytes.
            times = number_field(2, start) + number_field(5, micros)
            memory = field(6, number_field(2, round(size)))
            parts.append(field(2, field(1, name.encode()) + times + memory))
            start += micros
        metadata = {"tag": tag, "run_metadata": field(1, field(1, b"".join(parts)))}
        body: bytes = Event(tagged_run_metadata=metadata).SerializeToString()
        return body
