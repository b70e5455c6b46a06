"""What `SummaryWriter` shows of a model: its graph, its parameters and its arrays."""

from __future__ import annotations

import re
from typing import Any

import chainer

from ..._base.arrays import array_of, is_chainerx
from ..._base.warnings import WarnOnce
from ..._record.values.graph import Graph
from ..._record.values.histogram import Histogram
from ..._record.writers import grids
from .hook import NO_CHAINERX, Hook
from .links import LinkPaths
from .restoring import restoring
from .tracer import Tracer, trace_back


def _has_no_graph(subject: Any) -> bool:
    """Whether it is Variables that cannot be walked back from."""
    return not isinstance(subject, chainer.Link) and any(map(is_chainerx, _variables(subject)))


def graph_of(subject: Any, other: Any) -> Graph:
    """Takes a link and its inputs, or Variables and perhaps the link that made them."""
    if is_chainerx(subject) if isinstance(subject, chainer.Link) else _has_no_graph(subject):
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
            with restoring(subject):
                subject(*(other if isinstance(other, (tuple, list)) else [other]))
        finally:
            hook.stop()
        if hook.error is not None:
            raise hook.error
        graph = tracer.graph
    if not len(graph):
        raise ValueError("it has no Chainer function. Was it made under no_backprop_mode?")
    return graph


def histograms_of(subject: Any, model: Any, pattern: str, warn: WarnOnce) -> dict[str, Histogram]:
    """One for each parameter. Takes a link, or Variables and perhaps the link that made them."""
    if _has_no_graph(subject):
        if model is None:
            method = "add_all_parameter_histograms"
            warn(method, f"{method} writes nothing: {NO_CHAINERX}. Pass it the model.")
            return {}
        subject = model
    if isinstance(subject, chainer.Link):
        named = {path[1:]: parameter for path, parameter in subject.namedparams()}
    else:
        found = trace_back(_variables(subject), _paths(model)).parameters
        own = {} if model is None else {id(p): path[1:] for path, p in model.namedparams()}
        named = {own.get(id(parameter), name): parameter for name, parameter in found.items()}
    chosen = (name for name in named if re.match(pattern, name))
    return {name: Histogram(named[name]) for name in chosen if array_of(named[name]) is not None}


def pictures_of(
    subject: Any, with_parameters: bool, pattern: str, warn: WarnOnce
) -> dict[str, Any]:
    """Pictures of the arrays that the graph behind some Variables still holds."""
    if _has_no_graph(subject):
        warn("pictures", f"add_all_variable_images writes nothing: {NO_CHAINERX}.")
        return {}
    _, parameters, arrays = trace_back(_variables(subject), _paths(None))
    arrays.update((name, array_of(each)) for name, each in parameters.items() if with_parameters)
    chosen = (grids.pictures_of(name, arrays[name]) for name in arrays if re.match(pattern, name))
    return {tag: picture for pictures in chosen for tag, picture in pictures.items()}


def _variables(given: Any) -> list[chainer.Variable]:
    variables = list(given) if isinstance(given, (list, tuple)) else [given]
    if not all(isinstance(each, chainer.Variable) for each in variables):
        raise TypeError(f"A chainer.Link or a list of Variables is needed, not {given!r:.60}.")
    return variables


def _paths(model: chainer.Link | None) -> LinkPaths:
    return LinkPaths({} if model is None else {type(model).__name__: model})
