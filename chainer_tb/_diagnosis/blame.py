"""Follows the NaN or Inf that an update ended with back to where it began.

Only what led to it is followed, so a mask of -inf elsewhere in the model takes no blame.
"""

from __future__ import annotations

import linecache
import math
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from .._compat import arrays
from .._numbers import as_number
from .ranges import Range, Ranges, Step


class Origin(NamedTuple):
    """Where it began. An optimizer has no step."""

    cause: str
    step: Step | None = None
    direction: str = "forward"

    def facts(self) -> list[tuple[str, str]]:
        if self.step is None:
            return []
        facts = [
            ("link", self.step.link),
            ("function", self.step.function),
            ("pass", self.direction),
        ]
        if self.step.line is not None:
            file, number = self.step.line
            facts += [
                ("line", f"{file}:{number}"),
                ("code", linecache.getline(file, number).strip()),
            ]
        return facts


class Broken(NamedTuple):
    """What an update ended with that is not finite. Parameters go by their paths."""

    losses: list[Range]
    gradients: dict[str, Range]
    weights: dict[str, Range]
    #: The optimizer of each path.
    optimizers: Mapping[str, str]

    def __str__(self) -> str:
        parts = ["the loss"] * bool(self.losses)
        for name, paths in (("gradient", list(self.gradients)), ("weights", list(self.weights))):
            more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
            parts += [f"the {name} of {paths[0]}{more}"] if paths else []
        return ", ".join(parts)


def find_origin(ranges: Ranges, broken: Broken, batches: Sequence[Any]) -> Origin:
    """`batches` are what the iterators gave in this update."""
    source, step = _follow(ranges, _worst(broken.losses), None)
    # A parameter that went wrong within this update may owe that to an earlier backward pass.
    if step is None or (source and source.is_late):
        backward = _first_bad_backward(ranges, broken)
        if backward is not None:
            # The loss may have been spared a forward overflow, but not its gradient.
            source, step = _follow(ranges, _worst([*backward.inputs, *backward.outputs]), backward)
            if source is None:
                gradients = _describe([each.gradient for each in backward.outputs if each.gradient])
                cause = f"{backward.function} made it in backward from finite inputs"
                cause += f" ({_describe(backward.inputs)}) and gradients ({gradients})"
                return Origin(cause, backward, "backward")
    if source is not None and step is not None:
        if source.is_late and str(source.parameter) in broken.optimizers:
            return _by_optimizer(str(source.parameter), broken)
        return _in_forward(source, step, batches)
    path = next(iter([*broken.gradients, *broken.weights]), None)
    if path is None or not ranges.steps:
        return Origin("none of the Chainer functions that could be traced made it")
    if any(read.badness and not read.is_late for read in ranges.parameters.get(path, ())):
        return Origin(f"the parameter {path} already held it when the update began")
    if path in broken.gradients:
        return Origin(
            f"a hook of the optimizer {broken.optimizers[path]}, or other code after backward, "
            f"put it in the gradient of {path}"
        )
    return _by_optimizer(path, broken)


def _by_optimizer(path: str, broken: Broken) -> Origin:
    return Origin(
        f"the optimizer {broken.optimizers[path]} made it in {path} from finite weights and "
        "gradients. The learning rate may be too large"
    )


def _follow(
    ranges: Ranges, source: Range | None, step: Step | None
) -> tuple[Range | None, Step | None]:
    """The earliest bad array behind `source`, and the step that made it or else read it."""
    while source is not None and source.maker is not None:
        step = ranges.steps[source.maker]
        earlier = _worst(step.inputs)
        if earlier is None:
            break
        source = earlier
    return source, step


def _in_forward(source: Range, step: Step, batches: Sequence[Any]) -> Origin:
    if source.maker is not None:
        return Origin(
            f"{step.function} made it from finite inputs ({_describe(step.inputs)})", step
        )
    if source.parameter is not None:
        return Origin(
            f"the parameter {source.parameter} already held it when the update began", step
        )
    for batch in batches:
        for number, example in enumerate(batch if isinstance(batch, list) else [batch]):
            if _holds_non_finite(example):
                where = f", in its example {number}" if isinstance(batch, list) else ""
                return Origin(f"the batch already held it{where}", step)
    others = "a converter, a mask or NumPy code" if batches else "the batch, or other code"
    return Origin(f"it came in an array that no Chainer function made, from {others}", step)


def _first_bad_backward(ranges: Ranges, broken: Broken) -> Step | None:
    """The first step that got finite gradients, and passed on one that is not."""
    for step in ranges.backward if broken.gradients else ():
        passed_on = (
            broken.gradients.get(each.parameter or "", each.gradient) for each in step.inputs
        )
        # An old-style Function works on plain arrays, which no hook sees.
        made_it = not step.made_in_backward or _worst(step.made_in_backward)
        if made_it and _worst(passed_on) and not _worst(each.gradient for each in step.outputs):
            return step
    return None


def _worst(ranges: Iterable[Range | None]) -> Range | None:
    bad = (each for each in ranges if each is not None and each.badness)
    return max(bad, key=lambda each: (each.badness, each.maker is not None), default=None)


def _describe(ranges: Sequence[Range]) -> str:
    ends = [each for each in (one.ends for one in ranges) if each is not None]
    shown = "; ".join(f"{low:.4g} to {high:.4g}" for low, high in ends[:6])
    return shown + "; ..." * (len(ends) > 6) or "none are floats"


def _holds_non_finite(example: Any) -> bool:
    if isinstance(example, (Mapping, list, tuple)):
        parts = example.values() if isinstance(example, Mapping) else example
        return any(map(_holds_non_finite, parts))
    array = arrays.array_of(example)
    if isinstance(array, arrays.ARRAY_TYPES):
        return Range(array).badness > 0
    return not math.isfinite(as_number(array) or 0)
