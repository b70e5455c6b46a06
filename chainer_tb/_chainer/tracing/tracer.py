"""Forward functions as a graph nested by link: as they run, or from the Variables they left."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple, Sequence

import chainer

from ..._base.arrays import array_of, raw_array_of
from ..._record.values.graph import Graph
from ..compat import frames
from .hook import Notes, Observer
from .links import LinkPaths
from .scopes import retained_outputs, scope_of


class Tracer(Observer):
    """Adds each forward function to `graph`. Of replicas, only the original is shown."""

    def __init__(self, paths: LinkPaths) -> None:
        self.graph = Graph()
        self._paths = paths
        self._parameters: dict[int, str] = {}
        self._functions = Notes()
        self._arrays = Notes()

    def after_forward(self, function: Any, call: frames.Application) -> None:
        scope, is_replica = self._paths.place(call.links())
        if not is_replica:
            self.add(function, scope, *call.arrays())

    def add(self, function: Any, scope: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> str:
        """Returns the name of the new node."""
        op = frames.function_name(function)
        name = self.graph.add(f"{scope}/{op}", op, [self._source(x) for x in inputs], outputs)
        made = {id(array): f"{name}:{n}" if n else name for n, array in enumerate(outputs)}
        self._functions.set(function, made)
        passed_through = {id(raw_array_of(x)) for x in inputs}
        for array in outputs:
            if array is not None and id(array) not in passed_through:
                self._arrays.set(array, made[id(array)])
        return name

    def _source(self, given: Any) -> str:
        """The output that an input came from. Parameters and inputs get a node on first use."""
        array, path = raw_array_of(given), self._paths.get(given)
        if path is not None:
            if id(given) not in self._parameters:
                self._parameters[id(given)] = self.graph.add(path, "Parameter", [], [array])
            return self._parameters[id(given)]
        # The array still knows its maker after `unchain_backward` or `no_backprop_mode`.
        made = self._functions.get(getattr(given, "creator_node", None)) or {}
        source: str | None = made.get(id(array)) or self._arrays.get(array)
        if source is None:
            name = getattr(given, "name", None) or "input"
            source = self.graph.add(f"inputs/{name}", "Input", [], [array])
            if array is not None:
                self._arrays.set(array, source)
        return source


class Traced(NamedTuple):
    graph: Graph
    parameters: dict[str, chainer.Parameter]
    #: The inputs and outputs whose data is still there.
    arrays: dict[str, Any]


def trace_back(variables: Iterable[chainer.Variable], paths: LinkPaths) -> Traced:
    """The graph that led to `variables`, with its values by name.

    A function stands under its `name_scope`, or else under the link of its first parameter. Where
    `paths` does not know that parameter, the function makes a group of its own with it, such as
    ``LinearFunction_1``.
    """
    graph, parameters = Graph(), {}
    retained: dict[Any, Any] = {}
    sources: dict[Any, str] = {}
    uses: dict[str, int] = {}
    for function in functions_behind(variables):
        op, scope = frames.function_name(function), scope_of(function)
        for node in function.inputs:
            parameter = frames.variable_of(node)
            if isinstance(parameter, chainer.Parameter):
                path = paths.get(parameter) or sources.get(node)
                if path is None:
                    scope = scope or scope_of(node)
                    if not scope:
                        uses[op] = uses.get(op, 0) + 1
                        scope = f"{op}_{uses[op]}"
                    path = f"{scope_of(node) or scope}/{parameter.name or 'parameter'}"
                scope = scope or path.rpartition("/")[0]
                if node not in sources:
                    sources[node] = graph.add(path, "Parameter", [], [node])
                    parameters[sources[node]] = parameter
            elif node not in sources:
                sources[node] = graph.add(f"inputs/{node.name or 'input'}", "Input", [], [node])
        outputs = [reference() for reference in function.outputs]
        inputs = [sources[node] for node in function.inputs]
        name = graph.add(f"{scope}/{op}".lstrip("/"), op, inputs, outputs)
        sources.update((node, f"{name}:{n}" if n else name) for n, node in enumerate(outputs))
        retained.update(zip(outputs, retained_outputs(function)))
    sources.pop(None, None)  # An output that nothing used.
    found = ((name, _array_of(node, retained)) for node, name in sources.items())
    arrays = {name: array for name, array in found if array is not None and name not in parameters}
    return Traced(graph, parameters, arrays)


def _array_of(node: Any, retained: dict[Any, Any]) -> Any:
    variable = frames.variable_of(node)
    return array_of(retained.get(node, node.data) if variable is None else variable)


def functions_behind(variables: Iterable[chainer.Variable]) -> list[Any]:
    """Each after those that it needs. No recursion, since an RNN's graph is deep."""
    found: dict[int, Any] = {}
    waiting = [variable.creator_node for variable in variables]
    while waiting:
        function = waiting.pop()
        if function is not None and function.inputs is not None and id(function) not in found:
            found[id(function)] = function
            waiting += [node.creator_node for node in function.inputs]
    return sorted(found.values(), key=lambda function: function.rank)
