"""The insides of Chainer's `snapshot` extension and of its writers.

Before Chainer 6, the extension is a closure, and has no writer.
"""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Callable, Iterator, Mapping

from chainer.training import Trainer, extensions

from .internals import extensions_of


def snapshot_extensions(trainer: Trainer) -> Iterator[tuple[str, Any, object]]:
    """The name, the extension and the target of each `snapshot` and `snapshot_object`."""
    for name, extension in extensions_of(trainer).items():
        if getattr(extension, "__module__", None) == extensions.snapshot.__module__:
            known = _variables_of(extension)
            target = known.get("target", known.get("_target"))
            yield name, extension, trainer if target is None else target


def pattern_of(extension: Any) -> str:
    return str(_variables_of(extension)["filename"])


def intercept_writer(extension: Any, write: Callable[..., None]) -> Callable[[], None]:
    """Makes the next snapshot call `write(writer, name, out, target)`. The result undoes that."""
    writer = extension.writer

    def restore() -> None:
        if extension.writer is once:
            extension.writer = writer

    def once(*arguments: Any) -> None:
        restore()
        write(writer, *arguments)

    extension.writer = once
    return restore


def is_in_background(writer: object) -> bool:
    writers = extensions.snapshot_writers
    return isinstance(writer, (writers.StandardWriter, writers.QueueWriter))


@contextlib.contextmanager
def after_saving(writer: Any, then: Callable[[], None]) -> Iterator[None]:
    """The file that `writer` is asked for in this block is followed by a call of `then`.

    The call is made in the writer's thread or process, so `then` must survive pickling.
    """
    name = "_task" if isinstance(writer, extensions.snapshot_writers.QueueWriter) else "save"
    own = vars(writer).get(name)
    setattr(writer, name, _SaveAndThen(getattr(writer, name), then))
    try:
        yield
    finally:
        delattr(writer, name) if own is None else setattr(writer, name, own)


class _SaveAndThen:
    def __init__(self, save: Callable[..., None], then: Callable[[], None]) -> None:
        self._save, self._then = save, then

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self._save(*args, **kwargs)
        self._then()


def _variables_of(extension: Any) -> Mapping[str, Any]:
    is_closure = inspect.isfunction(extension)
    return inspect.getclosurevars(extension).nonlocals if is_closure else vars(extension)
