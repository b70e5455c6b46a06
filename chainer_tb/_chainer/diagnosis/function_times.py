"""The time of each function in a few updates, by link, by type and by node of the graph."""

from __future__ import annotations

import collections
import dataclasses
import time
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from ..._base import arrays
from ..._record.values.text import table
from ..compat import frames, gpus
from ..tracing.hook import Notes, Observer
from ..tracing.links import LinkPaths
from ..tracing.tracer import Tracer
from .stopwatch import FORWARD, PARTS

_MAX_ROWS = 200


@dataclasses.dataclass
class Cost:
    """Summed over the traced updates."""

    forward: float = 0.0
    backward: float = 0.0
    calls: int = 0
    output_bytes: int = 0

    @property
    def seconds(self) -> float:
        return self.forward + self.backward


class Trace(NamedTuple):
    """The seconds of one traced update, on average, in a form that a snapshot can hold."""

    parts: dict[str, float]
    #: The slowest link, and its two passes.
    link: str
    forward: float
    backward: float
    #: The forward time outside all links and functions.
    outside: float
    tables: str


class FunctionTimes(Observer):
    """A backward step counts for the link that made its function.

    A link also gets the time that its methods spend outside functions and other links.

    Attributes:
        overhead: The seconds that the tracing itself took in this update.
    """

    def __init__(self, paths: LinkPaths, devices: Sequence[Any]) -> None:
        self.paths, self.devices = paths, devices
        self.updates = 0
        self.overhead = 0.0
        self._parts = dict.fromkeys(PARTS, 0.0)
        self._links: dict[str, Cost] = collections.defaultdict(Cost)
        self._types: dict[str, Cost] = collections.defaultdict(Cost)
        self._nodes: dict[str, Cost] = collections.defaultdict(Cost)
        self._costs_of = Notes()
        self._started: dict[int, float] = {}
        #: All time that has an owner. What a nested function took is not its caller's.
        self._counted = 0.0

    def start_update(self) -> None:
        self.overhead = 0.0
        self._tracer = Tracer(self.paths)  # A new one names the nodes as ModelGraph's did.

    def end_update(self, parts: Mapping[str, float]) -> None:
        self.updates += 1
        for part, seconds in parts.items():
            self._parts[part] += seconds

    def around_link(self, call: Callable[[], Any], args: tuple[Any, ...]) -> Any:
        self.before_forward(call)
        try:
            return call()
        finally:
            self._links[self.paths.place(args[:1])[0]].forward += self._take(call)

    def without_owner(self, call: Callable[[], Any]) -> Any:
        """Times a call that belongs to no link, such as an optimizer's step inside a link."""
        self.before_forward(call)
        try:
            return call()
        finally:
            self._take(call)

    def before_forward(self, function: Any) -> None:
        self._started[id(function)] = self._clock()

    def after_forward(self, function: Any, call: frames.Application) -> None:
        seconds, began = self._take(function), time.perf_counter()
        link, is_replica = self.paths.place(call.links())
        inputs, outputs = call.arrays()
        costs = [self._links[link], self._types[frames.function_name(function)]]
        if not is_replica:
            costs.append(self._nodes[self._tracer.add(function, link, inputs, outputs)])
        size = sum(each.size * each.dtype.itemsize for each in outputs if each is not None)
        for cost in costs:
            cost.forward += seconds
            cost.calls += 1
            cost.output_bytes += size
        self._costs_of.set(function, costs)
        overhead = time.perf_counter() - began
        self.overhead += overhead
        self._counted += overhead

    def before_backward(self, function: Any, out_grads: tuple[Any, ...]) -> None:
        self.before_forward(function)

    def after_backward(self, function: Any) -> None:
        seconds, name = self._take(function), frames.function_name(function)
        for cost in self._costs_of.get(function) or (self._links["update"], self._types[name]):
            cost.backward += seconds

    def nodes(self) -> dict[str, tuple[float, float]]:
        """The seconds and output bytes of each node, in one update."""
        count = self.updates
        return {n: (c.seconds / count, c.output_bytes / count) for n, c in self._nodes.items()}

    def trace(self) -> Trace:
        costs, count = self._links, self.updates
        link = max(costs, key=lambda name: costs[name].seconds, default="")
        slowest = costs.get(link, Cost())
        outside = max(0.0, self._parts[FORWARD] - sum(each.forward for each in costs.values()))
        return Trace(
            {part: seconds / count for part, seconds in self._parts.items()},
            "functions outside the links" if link == "update" else link,
            slowest.forward / count,
            slowest.backward / count,
            # Without a function, the model may well have run where no hook sees it.
            outside / count if self._types else 0.0,
            self._tables(sum(self._parts.values())),
        )

    def _tables(self, seconds: float) -> str:
        """The links, then the types of function. `seconds` is that of the traced updates."""
        outside = max(0.0, seconds - sum(each.seconds for each in self._links.values()))
        columns = ["forward ms", "backward ms", "share", "calls"]
        links = [
            [*row[:5], f"{self._parameters(row[0]):,}", row[5]]
            for row in self._rows(self._links, seconds)
        ]
        return (
            f"<p>Means of {self.updates} traced updates of {1000 * seconds / self.updates:.3g} ms. "
            "A link's row leaves out its children, and counts the calls of functions. "
            f"{outside / seconds:.0%} is outside the links.</p>\n\n"
            + table(links, ["link", *columns, "parameters", "output MB"])
            + "<p>The same by type of function:</p>\n\n"
            + table(self._rows(self._types, seconds), ["function", *columns, "output MB"])
        )

    def _rows(self, costs: dict[str, Cost], seconds: float) -> list[list[str]]:
        ordered = sorted(costs.items(), key=lambda item: -item[1].seconds)[:_MAX_ROWS]
        return [
            [
                name,
                f"{1000 * cost.forward / self.updates:.3f}",
                f"{1000 * cost.backward / self.updates:.3f}",
                f"{cost.seconds / seconds:.1%}",
                f"{cost.calls / self.updates:g}",
                f"{cost.output_bytes / self.updates / 1e6:.3f}",
            ]
            for name, cost in ordered
        ]

    def _parameters(self, path: str) -> int:
        named = self.paths.links[path].namedparams() if path in self.paths.links else ()
        own = (arrays.raw_array_of(each) for name, each in named if name.count("/") == 1)
        return sum(each.size for each in own if each is not None)

    def _clock(self) -> float:
        gpus.wait_for(self.devices)
        return time.perf_counter() - self._counted

    def _take(self, function: Any) -> float:
        now = self._clock()
        seconds = now - self._started.pop(id(function), now)
        self._counted += seconds
        return seconds
