"""Where in the script a Chainer function was called."""

from __future__ import annotations

import functools
import inspect
import itertools
import linecache
import os
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import chainer

from ..._base.masking import mask
from ..._base.script_end import frames_from

LOSS, ACCURACY, OTHER_SCORE = "loss", "accuracy", "score"

_FUNCTIONS = os.path.dirname(chainer.functions.__file__) + os.sep
_LIBRARIES = os.path.dirname(chainer.__file__) + os.sep, str(Path(__file__).parents[2]) + os.sep
_PYTHON = os.path.dirname(os.__file__) + os.sep
#: A recursive model has a new stack for each example.
_MAX_STACKS = 4096


class Call(NamedTuple):
    """A call or an operator in the script's code."""

    file: str
    line: int
    function: str
    #: Tells two calls on one line apart.
    position: object

    def describe(self) -> list[str]:
        """Its file and line, and its source."""
        source = mask(linecache.getline(self.file, self.line).strip())[:200]
        return [f"{os.path.basename(self.file)}:{self.line}", source]


class CallSite:
    """A place in the script. Each place has one object, so they compare by identity.

    Attributes:
        calls: The script's calls that led here, innermost first.
        function: The name of the Chainer function that was called, if any.
        kind: Whether that is a loss, an accuracy or another score. It is empty for the rest.
    """

    def __init__(self, calls: tuple[Call, ...], function: str, kind: str) -> None:
        self.calls, self.function, self.kind = calls, function, kind


_unique = functools.lru_cache(maxsize=None)(CallSite)
#: The code objects are kept so that their ids stay theirs. Hashing the objects would be slow.
_by_stack: dict[tuple[int, ...], tuple[CallSite, list[CodeType]]] = {}


def current_site() -> CallSite:
    stack: list[int] = []
    frame: Any = inspect.currentframe()
    frame = frame.f_back  # A frame that refers to itself would keep its callers alive.
    while frame is not None:
        stack += id(frame.f_code), frame.f_lasti
        frame = frame.f_back
    key = tuple(stack)
    if key not in _by_stack:
        if len(_by_stack) >= _MAX_STACKS:
            _by_stack.clear()
        codes = [each.f_code for each in frames_from(inspect.currentframe())]
        _by_stack[key] = _site_of_stack(), codes
    return _by_stack[key][0]


def script_frames() -> list[FrameType]:
    """The frames on the stack that are not Python's, Chainer's or ours, innermost first."""
    frames = frames_from(inspect.currentframe())
    return [frame for frame in frames if _is_scripts(frame.f_code.co_filename)]


def _is_scripts(file: str) -> bool:
    is_pythons = file.startswith((_PYTHON, "<frozen")) and "-packages" + os.sep not in file
    return not (is_pythons or file.startswith(_LIBRARIES))


def _site_of_stack() -> CallSite:
    calls: dict[CodeType, Call] = {}
    function = folder = ""
    for frame in frames_from(inspect.currentframe()):
        code = frame.f_code
        if _is_scripts(code.co_filename):
            call = Call(code.co_filename, frame.f_lineno, code.co_name, _position(frame))
            calls.setdefault(code, call)  # The depth of a recursion makes no difference.
        elif code.co_filename.startswith(_FUNCTIONS) and not calls:
            function, folder = code.co_name, Path(code.co_filename).parent.name
            function = Path(code.co_filename).stem if function.startswith("_") else function
    kind = {"loss": LOSS, "evaluation": OTHER_SCORE}.get(folder, "")
    return _unique(tuple(calls.values()), function, ACCURACY if ACCURACY in function else kind)


def _position(frame: FrameType) -> object:
    """From Python 3.11, a call may move to another instruction once it has run a few times."""
    positions = getattr(frame.f_code, "co_positions", None)
    if positions is None:
        return frame.f_lasti
    return next(itertools.islice(positions(), frame.f_lasti // 2, None))
