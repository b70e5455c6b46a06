"""What a check is told, and what it may find."""

from __future__ import annotations

import inspect
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

import chainer
import numpy as np

from ..._base import arrays
from ..._record.values.base import Array
from ..compat import frames
from .update_trace import BackwardPass, ForwardCall

_SAMPLE = 1024


class Finding(NamedTuple):
    """`fact` and `fix` are sentences. In `fact`, ``{}`` stands for the subjects."""

    #: The links, or whatever else `ignore` can name.
    subjects: Sequence[str]
    fact: str
    fix: str


class Progress(NamedTuple):
    """How far training has come since it started or resumed."""

    updates: int
    passes: int
    #: None for a loop that has no Trainer.
    epochs: float | None
    is_final: bool


class Check:
    """It is told of the updates that are traced, and must keep none of their arrays.

    Attributes:
        name: For `ignore`.
        about: What it looks for.
        obstacle: Why it has not been able to check that. It is empty once it has.
        wants_more: It needs to see the next update too.
    """

    name = about = ""
    obstacle = "no backward pass was traced"
    wants_more = False

    def after_forward(self, call: ForwardCall, inputs: list[Any], outputs: Sequence[Any]) -> None:
        """What it learns from the arrays goes into `call.notes`, under its name."""

    def before_backward(self, backward: BackwardPass) -> None:
        pass

    def after_backward(self, backward: BackwardPass) -> None:
        pass

    def before_update(self, name: str, optimizer: Any) -> None:
        """Given a loss function, an optimizer makes its backward pass after this."""

    def after_update(self, name: str, optimizer: Any) -> None:
        pass

    def after_any_update(self, name: str, optimizer: Any) -> None:
        """Called for every update, traced or not, so it must be quick."""

    def findings(self, progress: Progress) -> Iterable[Finding]:
        """Called after each traced update, and at the end. It may repeat itself."""
        return ()


def sample_of(given: Any) -> Array:
    """A copy, on the host, of evenly spaced values of an array or a Variable."""
    array = arrays.array_of(given)
    with arrays.reducing(array):
        stride = (array.size // _SAMPLE) | 1  # An even stride might stay in one column.
        return np.array(arrays.to_host(array.ravel()[::stride]))


def checksum_of(*given: Any) -> int:
    """One checksum of samples of these arrays or Variables."""
    return hash(b"".join(sample_of(each).tobytes() for each in given))


def functions_of(thing: Any) -> Iterator[Any]:
    """Its methods and the functions in its attributes. A function gives itself too."""
    members = [thing, *getattr(thing, "__dict__", {}).values()]
    members += (each for kind in type(thing).__mro__ for each in vars(kind).values())
    listed = (one for each in members for one in (each if type(each) is list else [each]))
    return filter(inspect.isfunction, listed)


def is_user_code(thing: Any) -> bool:
    """Whether a function or an object is neither Chainer's nor ours."""
    return str(getattr(thing, "__module__", "")).partition(".")[0] not in ("chainer", "chainer_tb")


def gradient_in(parameter: chainer.Parameter) -> Any:
    """Its gradient as an array, or None if that has been cleared."""
    is_there = getattr(parameter, "_grad_valid", True) and frames.holds_gradient(parameter)
    return arrays.array_of(parameter.grad_var) if is_there else None


def has_gradient(parameter: chainer.Parameter) -> bool:
    """Whether it has one that is not all zero."""
    gradient = gradient_in(parameter)
    if gradient is None:
        return False
    with arrays.reducing(gradient):
        return bool(gradient.ravel()[:: gradient.size // 64 + 1].any() or gradient.any())


def is_trained(parameter: chainer.Parameter) -> bool:
    """Whether it has its values, and an update rule that is not frozen."""
    is_enabled = getattr(parameter.update_rule, "enabled", False)
    return is_enabled and frames.stored_array(parameter) is not None


def are_rows_equal(array: Any, tolerance: float = 0.0) -> bool:
    """Rows may differ by `tolerance` times the largest value. Two rows are tried first."""
    with arrays.reducing(array):
        for rows in array[:2], array:
            if not abs(rows - rows[:1]).max() <= tolerance * abs(rows).max():
                return False
    return True
