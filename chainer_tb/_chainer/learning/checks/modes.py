"""Train mode in an evaluation, and test mode in training."""

from __future__ import annotations

from typing import Any, Iterable

import chainer

from ..check import Check, Finding, Progress, functions_of, is_user_code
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
    """The whole update must be in test mode, since a frozen part may be so on purpose."""

    name, about = "test_mode", "Test mode left on during training"
    _MAX_SWITCHES = 8

    def __init__(self) -> None:
        self._functions: set[str] = set()
        self._count, self._was_training, self._switches = 0, True, 0

    def after_any_update(self, name: str, optimizer: Any) -> None:
        """Asks for a trace when test mode comes on, but only for the first few times."""
        is_training = chainer.config.train
        if self._was_training and not is_training and self._switches < self._MAX_SWITCHES:
            self.wants_more, self._switches = True, self._switches + 1
        self._was_training = is_training

    def before_backward(self, backward: BackwardPass) -> None:
        self.wants_more = False
        if not backward.calls:
            return
        self.obstacle, names = "", {each.name for each in backward.calls}
        self._functions |= {each.name for each in backward.calls if each.differs_in_test_mode}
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
    """Looks in the link's code, because dropout runs no function in test mode."""
    own = (each for each in functions_of(link) if is_user_code(each) or each.__name__ == "dropout")
    has_ratio = isinstance(getattr(link, "dropout", None), float) and link.dropout > 0
    return has_ratio or any("dropout" in (e.__name__, *e.__code__.co_names) for e in own)
