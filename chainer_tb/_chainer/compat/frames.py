"""What Chainer's function hooks do not show, read from the frames that called them.

In a hook, `function.inputs` is not set yet and outputs are not given. A link that overrides
`__call__` bypasses `LinkHook`, which Chainer 4 lacks anyway.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any, Callable, Iterable, Iterator

import chainer
import numpy as np

from ..._base.arrays import is_array, is_on_gpu

_APPLY = chainer.FunctionNode.apply.__code__
_RUN = chainer.training.Trainer.run.__code__
_BACKWARDS = {
    function.__code__
    for function in (
        chainer.Variable.backward,
        chainer.grad,
        getattr(chainer, "backward", chainer.grad),
    )
}
_CHAINER = os.path.dirname(chainer.__file__) + os.sep
_OURS = str(Path(__file__).parents[2]) + os.sep


class Application:
    """The `FunctionNode.apply` that is calling a forward hook. Do not keep it past the hook."""

    def __init__(self) -> None:
        frame: Any = sys._getframe(1)
        while frame.f_code is not _APPLY:
            frame = frame.f_back
        self._frame: FrameType = frame

    def arrays(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """After the forward: the inputs, as Variables or arrays, and the output arrays."""
        known = self._frame.f_locals
        return tuple(known.get("input_vars") or known["inputs"]), known["outputs"]

    def is_division(self) -> bool:
        """Chainer computes ``v / c`` as a product with ``1 / c``."""
        caller = self._frame.f_back
        while caller is not None and caller.f_code.co_filename.startswith(_OURS):
            caller = caller.f_back
        return caller is not None and caller.f_code is chainer.Variable.__truediv__.__code__

    def is_in_backward(self) -> bool:
        """Whether a backward pass is adding up gradients, which it does between its steps."""
        frame = self._frame.f_back
        while frame is not None and frame.f_code.co_filename.startswith(_CHAINER):
            if frame.f_code.co_name in ("backward", "grad") and frame.f_code in _BACKWARDS:
                return True
            frame = frame.f_back
        return False

    def links(self) -> Iterator[chainer.Link]:
        """The links whose methods are running, innermost first."""
        frame = self._frame.f_back
        while frame is not None and frame.f_code is not _RUN:
            link = _link_of(frame)
            if link is not None:
                yield link
            frame = frame.f_back

    def links_and_line(
        self, is_known: Callable[[chainer.Link], object]
    ) -> tuple[list[chainer.Link], tuple[str, int] | None]:
        """Those links, at least up to a known one, and the innermost line of the user's model.

        A line that only calls a model made of Chainer's own links, such as a Sequential, is none.
        """
        links: list[chainer.Link] = []
        line, inside_line = None, 0
        frame = self._frame.f_back
        while frame is not None and frame.f_code is not _RUN:
            code = frame.f_code
            if line is None and not code.co_filename.startswith((_CHAINER, _OURS)):
                line, inside_line = (code.co_filename, frame.f_lineno), len(links)
            link = _link_of(frame)
            if link is not None:
                links.append(link)
                if line is not None and is_known(link):
                    break
            frame = frame.f_back
        return links, None if links and inside_line == len(links) else line


def _link_of(frame: FrameType) -> chainer.Link | None:
    code = frame.f_code
    if code.co_argcount and code.co_varnames[0] == "self":
        owner = frame.f_locals.get("self")
        if isinstance(owner, chainer.Link):
            return owner
    return None


def at_line(line: tuple[str, int] | None) -> str:
    """Such as `` at train.py:12``, to follow a name in a message. Empty if there is no line."""
    return f" at {os.path.basename(line[0])}:{line[1]}" if line else ""


def function_name(function: chainer.FunctionNode) -> str:
    """An old-style Function runs inside an adapter."""
    return type(getattr(function, "function", function)).__name__


def constants_of(function: chainer.FunctionNode) -> list[Any]:
    """The arrays that a function reads besides its inputs, such as the array in ``x + array``."""
    if not type(function).__module__.startswith("chainer."):
        return []
    found = (getattr(function, name, None) for name in ("value", "class_weight"))
    arrays = (np.asarray(v) if isinstance(v, (float, np.floating)) else v for v in found)
    return list(filter(is_array, arrays))


def outputs_kept_by(function: chainer.FunctionNode) -> tuple[Any, ...]:
    """The output arrays that its backward step reads."""
    return function._retained_output_data or ()


def variable_of(node: Any) -> chainer.Variable | None:
    """The Variable of a graph's node, while something keeps it alive."""
    return node._variable()


def stored_array(variable: chainer.Variable) -> Any:
    """The array in any layout, with none of the checks of `array`."""
    return variable._data[0]


def all_behind(roots: Iterable[chainer.Variable]) -> tuple[list[Any], list[chainer.Parameter]]:
    """The nodes and the arrays that a graph's functions have made, and its parameters.

    It runs before every backward pass, so it uses none of the nodes' properties, which are slow.
    """
    made, parameters = [], []
    waiting, seen = [root._node for root in roots], set()
    for node in waiting:
        function, variable = node._creator_node, node._variable()
        if function is None:
            if isinstance(variable, chainer.Parameter):
                parameters.append(variable)
            continue
        made.append(node)
        array = node._data if variable is None else variable._data[0]
        is_there = array is not None and node._requires_grad
        if is_there and (type(array) is np.ndarray or is_on_gpu(array)):
            made.append(array)
        if id(function) not in seen:
            seen.add(id(function))
            waiting += function.inputs or ()
    return made, parameters


def holds_gradient(parameter: chainer.Parameter) -> bool:
    """From Chainer 6, `grad_var` would make a Variable for it."""
    return parameter._grad_var is not None or getattr(parameter, "_grad", None) is not None
