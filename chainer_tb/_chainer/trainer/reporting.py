"""`report`, and the inboxes that it fills."""

from __future__ import annotations

from typing import Any, Callable, Dict, Mapping, NamedTuple

import chainer
from chainer.training import Trainer

from ..._base.process_hooks import after_fork
from ..._record.values.copying import as_it_is_now
from ..._record.values.render import KINDS
from ..compat import internals

# The attribute of a reporter that says where values go: to a tuple of inboxes for a trainer's
# reporter, and further down the stack, marked by False, for any other, such as an Evaluator's.
_INBOXES = "_chainer_tb_inboxes"


class Inbox(Dict[str, Any]):
    """What was reported in this iteration, for one `TensorboardReport`.

    Args:
        lacks: Whether its run is being written, and has nothing yet under a key.
        may_write: Whether a value that is reported now may be written when the iteration ends.
    """

    def __init__(
        self, lacks: Callable[[str], bool], may_write: Callable[[str, object], bool]
    ) -> None:
        super().__init__()
        self.lacks, self.may_write = lacks, may_write


class Unthrottled(NamedTuple):
    """Stands in the inbox for a value of our own, which comes too seldom to be held back."""

    value: Any


class Backdated(NamedTuple):
    """Stands in the inbox for values of our own that belong to earlier steps, by step."""

    values: dict[int, Any]


class Mistake(NamedTuple):
    """Stands in the inbox for a value that was reported in the wrong way."""

    problem: str


_UNKNOWN_OBSERVER = Mistake(
    "its observer is not known to the reporter. Pass a link of the model, or call "
    "trainer.reporter.add_observer"
)
WRONG_REPORT = Unthrottled(
    Mistake("it was given to chainer.report, which keeps only numbers. Call chainer_tb.report")
)


def report(values: Mapping[str, Any], observer: object = None) -> None:
    """Reports values to the running trainer's `TensorboardReport`, if there is one.

    The last value of each key is converted and written when the iteration ends, if its trigger
    lets it through. If it will, its arrays are copied now, so a later change does not show.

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
            name, values = type(observer).__name__, dict.fromkeys(values, _UNKNOWN_OBSERVER)
        prefix = name + "/"
    for inbox in inboxes:
        for key, value in values.items():
            tag = f"{prefix}{key}"
            must_copy = type(value) is not float and inbox.may_write(tag, value)
            inbox[tag] = as_it_is_now(value) if must_copy else value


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


def deliver(trainer: Trainer, values: Mapping[str, Any]) -> None:
    """Like `report`, but past the throttle, and also outside the trainer's scope."""
    for inbox in _inboxes_of(trainer.reporter):
        inbox.update((key, Unthrottled(value)) for key, value in values.items())


def is_wanted(trainer: Trainer, key: str = "") -> bool:
    """Whether a run is being written. With a key, one that has nothing under it yet."""
    return any(inbox.lacks(key) for inbox in _inboxes_of(trainer.reporter))


def set_inbox(trainer: Trainer, inbox: Inbox, is_open: bool) -> None:
    others = tuple(other for other in _inboxes_of(trainer.reporter) if other is not inbox)
    setattr(trainer.reporter, _INBOXES, (*others, inbox) if is_open else others)
    after_fork(trainer.reporter, _close_inherited_inboxes)


def _close_inherited_inboxes(reporter: chainer.Reporter) -> None:
    """Nothing would empty them in an updater's worker, so its last graph would stay alive."""
    for inbox in _inboxes_of(reporter):
        inbox.clear()
    setattr(reporter, _INBOXES, ())


def _inboxes_of(reporter: chainer.Reporter) -> tuple[Inbox, ...]:
    return getattr(reporter, _INBOXES, None) or ()


def _notice_wrong_report(value: object) -> None:
    """LogReport and Evaluator drop a value of ours after asking for its `ndim`, which is this."""
    key = internals.summarised_key()
    for inbox in () if key is None else _find_inboxes(internals.reporter_stack()):
        inbox.setdefault(str(key), WRONG_REPORT)
    raise AttributeError("ndim")


for _kind in KINDS:
    setattr(_kind, "ndim", property(_notice_wrong_report))  # noqa: B010
