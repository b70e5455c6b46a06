"""What Chainer's function hooks do not show, read from the frames that called them.

In a hook, `function.inputs` is not set yet and outputs are not given. A link that overrides
`__call__` bypasses `LinkHook`, which Chainer 4 lacks anyway.
"""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any, Iterator

import chainer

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
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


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
        for frame in self._callers():
            if frame.f_code.co_varnames[:1] == ("self",):
                owner = frame.f_locals.get("self")
                if isinstance(owner, chainer.Link):
                    yield owner

    def user_line(self) -> tuple[str, int] | None:
        """The innermost file and line that is neither Chainer's nor ours."""
        frame = self._frame.f_back
        while frame is not None and frame.f_code.co_filename.startswith((_CHAINER, _OURS)):
            frame = frame.f_back
        return None if frame is None else (frame.f_code.co_filename, frame.f_lineno)

    def _callers(self) -> Iterator[FrameType]:
        frame = self._frame.f_back
        while frame is not None and frame.f_code is not _RUN:
            yield frame
            frame = frame.f_back


def function_name(function: chainer.FunctionNode) -> str:
    """An old-style Function runs inside an adapter."""
    return type(getattr(function, "function", function)).__name__


def variable_of(node: Any) -> chainer.Variable | None:
    """The Variable of a graph's node, while something keeps it alive."""
    return node._variable()
