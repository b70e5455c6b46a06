"""`report`, and the inboxes that it fills."""

from __future__ import annotations

from typing import Any, Dict, Mapping

import chainer
from chainer.training import Trainer

from .._compat import internals

Inbox = Dict[str, Any]

# The attribute of a reporter that says where values go: to a tuple of inboxes for a trainer's
# reporter, and further down the stack, marked by False, for any other, such as an Evaluator's.
_INBOXES = "_chainer_tb_inboxes"


class UnknownObserver:
    """Stands in the inbox for a value whose key could not be made."""


def report(values: Mapping[str, Any], observer: object = None) -> None:
    """Reports values to the running trainer's `TensorboardReport`, if there is one.

    This only keeps a reference. The last value of each key is read, converted and written when
    the iteration ends, if its trigger lets it through.

    Args:
        values: Numbers, 0-d Variables and values such as `Image`, by key.
        observer: The link that reports. Its name prefixes the keys, as in `chainer.report`.

    Example::

        def forward(self, x):
            y = self.decode(self.encode(x))
            chainer_tb.report({"output": chainer_tb.Image(y)}, self)
    """
    stack = internals.reporter_stack()
    if not stack:
        return
    inboxes = getattr(stack[-1], _INBOXES, None) or _find_inboxes(stack)
    if not inboxes:
        return
    prefix = ""
    if observer is not None:
        name = internals.observer_name(stack[-1], observer)
        if name is None:
            name, values = type(observer).__name__, dict.fromkeys(values, UnknownObserver())
        prefix = name + "/"
    for inbox in inboxes:
        for key, value in values.items():
            inbox[f"{prefix}{key}"] = value


def _find_inboxes(stack: list[chainer.Reporter]) -> tuple[Inbox, ...]:
    for reporter in reversed(stack):
        inboxes = getattr(reporter, _INBOXES, None)
        if inboxes is None:
            # A trainer without TensorboardReport must not leak into a trainer that runs it.
            trainer = internals.calling_trainer()
            inboxes = () if trainer is not None and trainer.reporter is reporter else False
            setattr(reporter, _INBOXES, inboxes)
        if isinstance(inboxes, tuple):
            return inboxes
    return ()


def inboxes_of(trainer: Trainer) -> tuple[Inbox, ...]:
    return getattr(trainer.reporter, _INBOXES, None) or ()


def set_inbox(trainer: Trainer, inbox: Inbox, is_open: bool) -> None:
    others = tuple(other for other in inboxes_of(trainer) if other is not inbox)
    setattr(trainer.reporter, _INBOXES, (*others, inbox) if is_open else others)


def muted() -> chainer.Reporter:
    """A context in which both `chainer.report` and ours do nothing."""
    return _MutedReporter()


class _MutedReporter(chainer.Reporter):  # type: ignore[misc]
    _chainer_tb_inboxes = ()

    def report(self, values: Mapping[str, Any], observer: object = None) -> None:
        pass
