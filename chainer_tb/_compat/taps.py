"""Hears an updater's iterators give their batches."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

from chainer.training import Trainer

from . import internals

#: Takes the iterator's index in the updater, and a function that fetches the batch.
Around = Callable[[int, Callable[[], Any]], Any]

_set_class = vars(object)["__class__"].__set__


class Taps:
    """Puts `around` around each fetch until `remove`. The main iterator has index 0.

    An updater may hold its iterators anywhere and call either `next`, so each gets a subclass for
    the while. It stays the same object, and copies and pickles as its own class.
    """

    def __init__(self, trainer: Trainer, around: Around) -> None:
        self._around = around
        self._tapped = []
        for index, iterator in enumerate(internals.iterators_of(trainer.updater)):
            with contextlib.suppress(TypeError):  # A generator cannot change its class.
                if "_chainer_tb_arounds" not in vars(type(iterator)):
                    _set_class(iterator, _subclass(iterator, index))
                iterator._chainer_tb_arounds.append(around)
                self._tapped.append(iterator)

    def remove(self) -> None:
        while self._tapped:
            iterator = self._tapped.pop()
            iterator._chainer_tb_arounds.remove(self._around)
            if not iterator._chainer_tb_arounds:
                _set_class(iterator, iterator.__class__)


def _subclass(iterator: Any, index: int) -> Any:
    original: Any = type(iterator)
    arounds: list[Around] = []
    is_inside = False

    def tapped(method: Callable[..., Any]) -> Callable[..., Any]:
        def fetch(self: Any, *args: Any, **kwargs: Any) -> Any:
            def through(depth: int) -> Any:
                if depth == len(arounds):
                    return method(self, *args, **kwargs)
                return arounds[depth](index, lambda: through(depth + 1))

            nonlocal is_inside
            if is_inside or self is not iterator:  # `next` may call `__next__`.
                return method(self, *args, **kwargs)
            is_inside = True
            try:
                return through(0)
            finally:
                is_inside = False

        return fetch

    def reduce(self: Any, protocol: int) -> Any:
        make, arguments, *rest = original.__reduce_ex__(self, protocol)
        return (make, tuple(original if a is type(self) else a for a in arguments), *rest)

    members = {
        n: tapped(getattr(original, n)) for n in ("next", "__next__") if hasattr(original, n)
    }
    return type(original)(
        original.__name__,
        (original,),
        {
            **members,
            "__slots__": (),
            "__class__": property(lambda self: original),
            "__reduce_ex__": reduce,
            "_chainer_tb_arounds": arounds,
        },
    )
