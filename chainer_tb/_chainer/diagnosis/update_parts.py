"""Switches a stopwatch between the parts of an update, whatever the updater."""

from __future__ import annotations

from typing import Any, Callable, Sized, Tuple

from chainer.training import Trainer

from ..compat import gpus, internals
from ..compat.taps import Taps
from .function_times import FunctionTimes
from .stopwatch import BACKWARD, CONVERTER, DATA, FORWARD, HOOKS, OPEN, OPTIMIZER, REST, Stopwatch

_Call = Callable[[], Any]
_Arguments = Tuple[Any, ...]


class UpdateParts:
    """No call marks a forward pass, so that is the time which leads up to a backward pass.

    Attributes:
        times: Set during a traced update.
    """

    def __init__(self, trainer: Trainer, watch: Stopwatch) -> None:
        self.watch = watch
        self.times: FunctionTimes | None = None
        self._main = next(iter(internals.iterators_of(trainer.updater)), None)
        #: A batch was fetched or converted since the last backward pass.
        self._has_batch = False
        optimizers = trainer.updater.get_all_optimizers().values()
        actual = internals.actual_optimizers(trainer.updater).values()
        self.taps = Taps(trainer)
        self.taps.fetches(self._fetch)
        self.taps.converter(self._convert)
        self.taps.backward(self._backward, with_grad=True)
        self.taps.methods(optimizers, ["update"], self._update)
        self.taps.methods(filter(internals.hooks_of, actual), ["call_hooks"], self._call_hooks)

    def _fetch(self, call: _Call, args: _Arguments) -> Any:
        if self.watch.owner is not OPEN:
            return call()
        batch = self._timed(call, DATA, None if self._has_batch else REST)
        self._has_batch = True
        if args[0] is self._main and isinstance(batch, Sized):
            self.watch.counts["examples"] += len(batch)
        return batch

    def _convert(self, call: _Call, args: _Arguments) -> Any:
        if self.watch.owner is not OPEN:
            return call()
        has_batch, self._has_batch = self._has_batch, True
        return self._timed(call, CONVERTER, None if has_batch else REST)

    def _backward(self, call: _Call, args: _Arguments) -> Any:
        self._has_batch = False
        return self._timed(call, BACKWARD, FORWARD)

    def _call_hooks(self, call: _Call, args: _Arguments) -> Any:
        return self._timed(call, HOOKS, None)

    def _update(self, call: _Call, args: _Arguments) -> Any:
        """Given a loss function, it begins with a forward and a backward pass."""
        watch = self.watch
        if watch.owner is not OPEN:
            return call()
        if len(args) == 1 and not getattr(call, "keywords", None):
            self._switch(OPEN)
            watch.settle(REST)
        result = call() if self.times is None else self.times.without_owner(call)
        self._switch(OPEN)
        watch.settle(OPTIMIZER)
        return result

    def _timed(self, call: _Call, owner: str, earlier: str | None) -> Any:
        """`earlier` gets the open time before the call. With None, that stays open."""
        watch, times = self.watch, self.times
        if watch.owner is not OPEN:
            return call()
        switch = watch.switch if times is None else self._switch
        switch(owner)
        if earlier is not None:
            watch.settle(earlier)
        try:
            return call() if times is None else times.without_owner(call)
        finally:
            switch(OPEN)

    def _switch(self, owner: str) -> None:
        if self.times is not None:
            gpus.wait_for(self.times.devices)
        self.watch.switch(owner)
