"""Train mode in an evaluation, and test mode in training."""

from __future__ import annotations

import inspect
from typing import Any, Iterable

import chainer

from ...compat.script_hooks import TRAIN_MODE_FUNCTIONS
from ..check import Check, Finding, Progress
from ..update_trace import BackwardPass


class TrainMode(Check):
    """It is told of evaluations from outside, since they are no part of an update."""

    name, about = "train_mode", "Dropout or batch normalisation in train mode during an evaluation"
    obstacle = "no evaluation was seen"

    def __init__(self) -> None:
        self._found: dict[str, Finding] = {}

    def note_evaluation(self, subject: str, function: str) -> None:
        """`function` went into its metric in train mode. It is empty if none did."""
        self.obstacle = ""
        if function:
            fact = (
                f"{function} runs in train mode for the evaluation {{}}, which distorts its result."
            )
            fix = "Evaluate under chainer.using_config('train', False)."
            self._found.setdefault(subject, Finding([subject], fact, fix))

    def findings(self, progress: Progress) -> Iterable[Finding]:
        return self._found.values()


class TestMode(Check):
    """A frozen part may run in test mode on purpose. So all of the update must."""

    name, about = "test_mode", "Test mode left on during training"

    def __init__(self) -> None:
        self._functions: set[str] = set()
        self._count = 0

    def before_backward(self, backward: BackwardPass) -> None:
        if not backward.calls:
            return
        self.obstacle, names = "", {each.name for each in backward.calls}
        self._functions |= names & TRAIN_MODE_FUNCTIONS
        if chainer.config.train or any(each.is_train_mode for each in backward.calls):
            self._count = 0
        else:
            self._count += 1
            self._functions |= {"BatchNormalization" for each in names if "FixedBatch" in each}
            if any(map(_calls_dropout, backward.trace.paths.links.values())):
                self._functions.add("Dropout")
        self.wants_more = 0 < self._count < 3

    def findings(self, progress: Progress) -> Iterable[Finding]:
        if self._count >= 3 and self._functions:
            names = " and ".join(sorted(self._functions))
            fact = f"{{}} is False during training, so {names} cannot work."
            fix = "Set it with chainer.using_config, which puts it back."
            yield Finding(["chainer.config.train"], fact, fix)


def _calls_dropout(link: Any) -> bool:
    """In test mode, dropout leaves no trace."""
    members = *vars(type(link)).values(), *vars(link).values()
    listed = [one for each in members for one in (each if type(each) is list else [each])]
    functions = filter(inspect.isfunction, listed)
    return any("dropout" in (each.__name__, *each.__code__.co_names) for each in functions)
