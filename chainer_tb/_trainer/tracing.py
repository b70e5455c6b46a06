"""Records the forward functions that run, as a graph nested by link."""

from __future__ import annotations

import os
import weakref
from typing import Any, Iterator

import chainer
from chainer.training import Trainer

from .._compat import internals
from .._values.graph import Graph


def named_links(trainer: Trainer) -> Iterator[tuple[str, chainer.Link]]:
    """Every link of every optimizer's target, under the name that `chainer.report` gives it."""
    for name, optimizer in trainer.updater.get_all_optimizers().items():
        for path, link in optimizer.target.namedlinks():
            yield name + path.rstrip("/"), link


class _Notes:
    """A note about each of some objects, which neither keeps them alive nor outlives them."""

    def __init__(self) -> None:
        self._notes: dict[int, tuple[weakref.ref[Any], Any]] = {}

    def get(self, thing: object) -> Any:
        reference, note = self._notes.get(id(thing), (None, None))
        return note if reference is not None and reference() is thing else None

    def set(self, thing: object, note: Any) -> None:
        self._notes[id(thing)] = weakref.ref(thing), note


class Tracer(chainer.FunctionHook):  # type: ignore[misc]
    """Traces one update of one trainer.

    Attributes:
        graph: What was traced.
        error: What stopped the tracing, if anything did. It never reaches the model.
    """

    def __init__(self, trainer: Trainer) -> None:
        self.name = f"chainer_tb.ModelGraph.{id(self)}"
        self.graph = Graph()
        self.error: Exception | None = None
        self._trainer = trainer
        self._traced = self._now()
        self._paths: dict[int, str] = {}
        for path, link in named_links(trainer):
            self._paths.setdefault(id(link), path)
            for name, parameter in link.namedparams():
                if name.count("/") == 1:
                    self._paths.setdefault(id(parameter), path + name)
        self._parameters: dict[int, str] = {}
        self._functions = _Notes()
        self._arrays = _Notes()

    def forward_postprocess(self, function: chainer.FunctionNode, in_data: Any) -> None:
        if self.error is None and self.awaits_update():
            try:
                call = internals.forward_call(self._trainer)
                if call is not None:
                    self._add(function, *call)
            except Exception as error:
                self.error = error

    def awaits_update(self) -> bool:
        """Whether the update to trace has yet to finish."""
        return self._now() == self._traced

    def _now(self) -> tuple[int, int]:
        # A worker forked during the update inherits this hook for good.
        return os.getpid(), self._trainer.updater.iteration

    def _add(self, function: Any, inputs: list[Any], outputs: Any, links: list[Any]) -> None:
        op = type(getattr(function, "function", function)).__name__
        scope = next((self._paths[id(link)] for link in links if id(link) in self._paths), None)
        if scope is None:
            scope = type(links[0]).__name__ if links else "update"
        name = self.graph.add(f"{scope}/{op}", op, [self._source(x) for x in inputs], outputs)
        made = {id(array): f"{name}:{n}" if n else name for n, array in enumerate(outputs)}
        self._functions.set(function, made)
        passed_through = {id(x.array) for x in inputs}
        for array in outputs:
            if array is not None and id(array) not in passed_through:
                self._arrays.set(array, made[id(array)])

    def _source(self, variable: chainer.Variable) -> str:
        """The output that `variable` came from. Parameters and inputs get a node on first use."""
        array = variable.array
        if id(variable) in self._paths:
            if id(variable) not in self._parameters:
                path = self._paths[id(variable)]
                self._parameters[id(variable)] = self.graph.add(path, "Parameter", [], [array])
            return self._parameters[id(variable)]
        # The array still knows its maker after `unchain_backward` or `no_backprop_mode`.
        made = self._functions.get(variable.creator_node) or {}
        source: str | None = made.get(id(array)) or self._arrays.get(array)
        if source is None:
            source = self.graph.add(f"inputs/{variable.name or 'input'}", "Input", [], [array])
            if array is not None:
                self._arrays.set(array, source)
        return source
