"""Every use of a private Chainer name. Chainer's development has ended, so these hold."""

from __future__ import annotations

import inspect
from types import FrameType
from typing import Any, Callable

import chainer
from chainer.training import Trainer
from chainer.training.extensions import PrintReport

#: This thread's reporters, innermost last.
reporter_stack: Callable[[], list[Any]] = chainer.reporter._get_reporters

_TRAINER_CODE = (Trainer.run.__code__, Trainer.serialize.__code__)
_BACKWARD_CODE = (
    chainer._backprop._backprop_to_all.__code__,
    chainer.function_node._backprop.__code__,
)
_APPLY_CODE = chainer.FunctionNode.apply.__code__


def observer_name(reporter: Any, observer: object) -> str | None:
    """The prefix that `reporter` gives to the values of `observer`."""
    name: str | None = reporter._observer_names.get(id(observer))
    return name


def extensions_of(trainer: Trainer) -> list[Any]:
    return [entry.extension for entry in trainer._extensions.values()]


def wrap_trigger(trainer: Trainer, extension: object, wrap: Callable[[Any], Any]) -> None:
    """Replaces the trigger that `extension` was registered with."""
    for entry in trainer._extensions.values():
        if entry.extension is extension:
            entry.trigger = wrap(entry.trigger)


def is_driven_by(trainer: Trainer, log_report: object) -> bool:
    """Whether the trainer calls and saves `log_report`, itself or through a PrintReport."""
    return any(
        extension is log_report
        or (isinstance(extension, PrintReport) and extension._log_report is log_report)
        for extension in extensions_of(trainer)
    )


def keeps_key(log_report: Any, key: str) -> bool:
    """Whether `log_report` logs the observation called `key`."""
    keys = getattr(log_report, "_keys", None)
    return keys is None or key in keys


def has_gradient(parameter: chainer.Parameter) -> bool:
    """A new parameter's gradient is not None, but unreadable or filled with NaN."""
    if not parameter._grad_valid or parameter.grad is None:
        return False
    was_updated = getattr(parameter.update_rule, "t", 0) > 0
    return was_updated or not parameter.xp.isnan(parameter.grad).all()


def calling_trainer() -> Trainer | None:
    """The innermost trainer that is running, saving or loading on this thread."""
    frame = inspect.currentframe()
    while frame is not None and not any(frame.f_code is code for code in _TRAINER_CODE):
        frame = frame.f_back
    return frame and frame.f_locals["self"]


def forward_call(trainer: Trainer) -> tuple[list[Any], tuple[Any, ...], list[Any]] | None:
    """From a `forward_postprocess` hook: input Variables, output arrays and the calling links.

    The hooks themselves show none of these: `function.inputs` is set later and erased by
    `unchain_backward`, and a link that overrides `__call__` bypasses `LinkHook`.
    The links come innermost first. Returns None in a backward pass, or inside another trainer.
    """
    frame = inspect.currentframe()
    apply: FrameType | None = None
    links = []
    while frame is not None and frame.f_code is not _TRAINER_CODE[0]:
        code = frame.f_code
        if code is _BACKWARD_CODE[0] or code is _BACKWARD_CODE[1]:
            return None
        if code is _APPLY_CODE:
            apply = apply or frame
        elif code.co_varnames[:1] == ("self",):
            owner = frame.f_locals.get("self")
            if isinstance(owner, chainer.Link):
                links.append(owner)
        frame = frame.f_back
    if apply is None or (frame is not None and frame.f_locals["self"] is not trainer):
        return None
    return apply.f_locals["input_vars"], apply.f_locals["outputs"], links
