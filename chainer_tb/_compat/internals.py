"""Every use of a private Chainer name. Chainer's development has ended, so these hold."""

from __future__ import annotations

import contextlib
import inspect
import math
import sys
from types import FrameType
from typing import Any, Callable, Iterator

import chainer
from chainer.training import Trainer
from chainer.training.extensions import PrintReport

#: The reporters, innermost last. From Chainer 7, each thread has its own.
reporter_stack: Callable[[], list[Any]] = getattr(
    chainer.reporter, "_get_reporters", lambda: chainer.reporter._reporters
)

_TRAINER_CODE = (Trainer.run.__code__, Trainer.serialize.__code__)
_BACKWARD_CODE = (
    getattr(chainer, "backward", chainer.Variable.backward).__code__,
    chainer.Variable.backward.__code__,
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


@contextlib.contextmanager
def without_file(log_report: Any) -> Iterator[None]:
    """Keeps a LogReport from writing its file."""
    name, log_report._log_name = log_report._log_name, None
    try:
        yield
    finally:
        log_report._log_name = name


def priority_of(trainer: Trainer, extension: object) -> float:
    """Below all others, if the trainer does not know `extension`."""
    entries = trainer._extensions.values()
    return max((e.priority for e in entries if e.extension is extension), default=-math.inf)


def running_priority(trainer: Trainer) -> float:
    """The priority of the extension that the caller is part of.

    A signal handler is above all, since it can strike at any moment. Other code is below all.
    """
    frame = sys._getframe()
    while frame.f_back is not None:
        below, frame = frame, frame.f_back
        # Python hands a handler the frame that it interrupts, which may land in *args.
        code = below.f_code
        given = [below.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
        if code.co_flags & inspect.CO_VARARGS:
            rest = below.f_locals.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
            given += rest if isinstance(rest, tuple) else ()
        if any(each is frame for each in given):
            return math.inf
        if frame.f_code is _TRAINER_CODE[0] and frame.f_locals["self"] is trainer:
            return float(getattr(frame.f_locals.get("entry"), "priority", -math.inf))
    return -math.inf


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
        if any(code is backward for backward in _BACKWARD_CODE):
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
