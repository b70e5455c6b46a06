"""The graph and the parameters of a model outside a trainer."""

from __future__ import annotations

from typing import Any

import chainer

from ..._base.arrays import array_of, is_chainerx
from ..._record.values.graph import Graph
from .hook import NO_CHAINERX, Hook
from .links import LinkPaths
from .tracer import Tracer, trace_back


def has_no_graph(subject: Any) -> bool:
    """Whether it is Variables that cannot be walked back from."""
    return not isinstance(subject, chainer.Link) and any(map(is_chainerx, _variables(subject)))


def graph_of(subject: Any, other: Any) -> Graph:
    """Takes a link and its inputs, or Variables and perhaps the link that made them."""
    if is_chainerx(subject) if isinstance(subject, chainer.Link) else has_no_graph(subject):
        raise ValueError(NO_CHAINERX)
    if not isinstance(subject, chainer.Link):
        graph = trace_back(_variables(subject), _paths(other)).graph
    elif other is None:
        raise ValueError("a link needs an input to run on, as in add_graph(model, x)")
    else:
        tracer = Tracer(_paths(subject))
        hook = Hook(tracer)
        hook.start()
        try:
            subject(*(other if isinstance(other, (tuple, list)) else [other]))
        finally:
            hook.stop()
        if hook.error is not None:
            raise hook.error
        graph = tracer.graph
    if not len(graph):
        raise ValueError("it has no Chainer function. Was it made under no_backprop_mode?")
    return graph


def parameters_of(subject: Any, model: chainer.Link | None) -> dict[str, chainer.Parameter]:
    """Takes a link, or Variables and perhaps the link that made them."""
    if isinstance(subject, chainer.Link):
        named = {path[1:]: parameter for path, parameter in subject.namedparams()}
    else:
        found = trace_back(_variables(subject), _paths(model)).parameters
        own = {} if model is None else {id(p): path[1:] for path, p in model.namedparams()}
        named = {own.get(id(parameter), name): parameter for name, parameter in found.items()}
    return {name: each for name, each in named.items() if array_of(each) is not None}


def arrays_of(subject: Any, with_parameters: bool) -> dict[str, Any]:
    """The arrays that are left in the graph behind some Variables, by name."""
    _, parameters, arrays = trace_back(_variables(subject), _paths(None))
    return {**arrays, **{name: array_of(p) for name, p in parameters.items() if with_parameters}}


def _variables(given: Any) -> list[chainer.Variable]:
    variables = list(given) if isinstance(given, (list, tuple)) else [given]
    if not all(isinstance(each, chainer.Variable) for each in variables):
        raise TypeError(f"A chainer.Link or a list of Variables is needed, not {given!r:.60}.")
    return variables


def _paths(model: chainer.Link | None) -> LinkPaths:
    return LinkPaths({} if model is None else {type(model).__name__: model})
