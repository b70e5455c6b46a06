"""The time and memory of each node, which colour the Graphs dashboard."""

from __future__ import annotations

from typing import Mapping

from tensorboardX.proto.event_pb2 import Event

from ..tfevents.contents import Kind
from ..tfevents.encoding import field, number_field
from .base import Note, Value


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
            parts.append(
                field(2, field(1, name.encode()) + times + field(6, number_field(2, round(size))))
            )
            start += micros
        metadata = {"tag": tag, "run_metadata": field(1, field(1, b"".join(parts)))}
        body: bytes = Event(tagged_run_metadata=metadata).SerializeToString()
        return body
