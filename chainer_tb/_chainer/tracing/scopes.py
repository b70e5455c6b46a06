"""tb_chainer's way to name the parts of a graph."""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
from typing import Any, Callable, Iterable, Iterator, TypeVar, cast

import chainer

from ..compat import frames
from .hook import Hook, Observer

_Method = TypeVar("_Method", bound=Callable[..., Any])
#: The attributes that a scope leaves on the functions and the variable nodes inside it.
_SCOPE, _OUTPUTS = "_chainer_tb_scope", "_chainer_tb_outputs"


class _OpenScopes(threading.local, Observer):
    """The path of each scope that is open on this thread, and whether it retains data."""

    def __init__(self) -> None:
        self.stack: list[tuple[str, bool]] = []

    def after_forward(self, function: Any, call: frames.Application) -> None:
        path, retains_data = self.stack[-1]
        setattr(function, _SCOPE, path)
        if retains_data:
            setattr(function, _OUTPUTS, call.arrays()[1])


_open = _OpenScopes()


@contextlib.contextmanager
def name_scope(
    name: str, values: Iterable[chainer.Variable] = (), retain_data: bool = True
) -> Iterator[None]:
    """Puts the functions that run inside under `name`, for ``SummaryWriter.add_graph([y])``.

    Args:
        name: Scopes nest, and their names are joined by slashes.
        values: Parameters or other Variables that belong to the scope too.
        retain_data: Keeps each output as long as its graph, for `add_all_variable_images`.

    Example::

        with name_scope("encoder", self.encoder.params()):
            h = self.encoder(x)
    """
    stack, hook = _open.stack, Hook(_open)
    path = f"{stack[-1][0]}/{name}" if stack else name
    for variable in values:
        setattr(variable.node, _SCOPE, path)
    if not stack:
        hook.start()
    stack.append((path, retain_data))
    try:
        yield
    finally:
        stack.pop()
        hook.stop()


def within_name_scope(name: str, retain_data: bool = True) -> Callable[[_Method], _Method]:
    """Runs a method of a link in a `name_scope` that has the link's parameters.

    Example::

        @within_name_scope("MLP")
        def forward(self, x): ...
    """

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def in_scope(link: chainer.Link, *args: Any, **kwargs: Any) -> Any:
            with name_scope(name, link.params(), retain_data):
                return method(link, *args, **kwargs)

        return cast(_Method, in_scope)

    return decorate


def scope_of(node: Any) -> str:
    """The scope of a function or a variable node. It is empty if there is none."""
    creator = getattr(node, "creator_node", None)
    scope: str = getattr(node, _SCOPE, "") or getattr(creator, _SCOPE, "")
    return scope


def retained_outputs(function: Any) -> tuple[Any, ...]:
    return getattr(function, _OUTPUTS, ())


class NodeName:
    """Gives each of the nodes of a computational graph its own name, in tb_chainer's form.

    Example::

        nodes = chainer.computational_graph.build_computational_graph([loss]).nodes
        names = NodeName(nodes)
        print([names.name(node) for node in nodes])
    """

    def __init__(self, nodes: Iterable[Any]) -> None:
        namesakes: dict[str, dict[int, None]] = collections.defaultdict(dict)
        for node in nodes:
            namesakes[self.base_name(node)][id(node)] = None
        self._names = {
            identity: f"{name}_{number}" if len(identities) > 1 else name
            for name, identities in namesakes.items()
            for number, identity in enumerate(identities)
        }

    @staticmethod
    def base_name(obj: Any) -> str:
        """The name that a node has if no other shares it."""
        label = obj.label
        if isinstance(obj, chainer.variable.VariableNode):
            label = f"Variable_{label}"
            if isinstance(frames.variable_of(obj), chainer.Parameter):
                label = f"Parameter_{obj.name}" if obj.name else "Parameter"
        return f"{scope_of(obj)}/{label}".lstrip("/")

    def name(self, obj: Any) -> str:
        return self._names[id(obj)]
