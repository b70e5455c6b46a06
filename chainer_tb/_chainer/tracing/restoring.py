"""Undoes what a forward pass leaves in a model."""

from __future__ import annotations

import contextlib
import random
from typing import Any, Iterator

import chainer
import numpy as np

from ..._base.arrays import is_array, raw_array_of, reducing


@contextlib.contextmanager
def restoring(model: chainer.Link) -> Iterator[None]:
    """Puts back recurrent state, lazy parameters, running statistics and the links' generators."""
    attributes = [vars(link) for link in model.links()]
    inner = [each for own in attributes for each in own.values() if type(each) in (list, dict, set)]
    held = {id(item): item for each in attributes + inner for item in _items(each)}.values()
    with contextlib.ExitStack() as undo:
        for container in attributes + inner:
            undo.callback(_refill, container, container.copy())
        for item in held:
            array = raw_array_of(item)
            if isinstance(item, chainer.Variable):
                undo.callback(_give_back, item, array)
            if is_array(array) and getattr(getattr(array, "flags", None), "writeable", True):
                with reducing(array):
                    undo.callback(_overwrite, array, array.copy())
            elif isinstance(item, np.random.RandomState):
                undo.callback(item.set_state, item.get_state())
            elif type(item) is random.Random:
                undo.callback(item.setstate, item.getstate())
            elif hasattr(item, "bit_generator"):
                undo.callback(setattr, item.bit_generator, "state", item.bit_generator.state)
        yield


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)


def _give_back(variable: chainer.Variable, array: Any) -> None:
    if raw_array_of(variable) is not array:
        variable.array = array
        if array is None:
            variable.grad_var = None


def _overwrite(array: Any, contents: Any) -> None:
    with reducing(array):
        array[...] = contents
