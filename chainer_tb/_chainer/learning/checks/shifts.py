"""A schedule for a setting that the optimizer does not have."""

from __future__ import annotations

from typing import Any, Iterable

from chainer.training import Trainer

from ...compat import internals
from ..check import Check, Finding, Progress, functions_of, is_user_code


class UnknownSetting(Check):
    name, about = "unknown_setting", "A shift of a setting that the optimizer lacks"
    obstacle = "it needs a Trainer"

    def __init__(self) -> None:
        self._found: list[Finding] = []

    def note_trainer(self, trainer: Trainer) -> None:
        """Call it before the shifts are initialised, since they then add the attribute."""
        self.obstacle = ""
        for name, setting, optimizer in internals.shifts_of(trainer):
            hooks, extensions = internals.hooks_of(optimizer), internals.extensions_of(trainer)
            links = optimizer.target.links()
            readers = trainer.updater, optimizer, *hooks.values(), *extensions.values(), *links
            if not hasattr(optimizer, setting) and not any(_reads(e, setting) for e in readers):
                known = ", ".join(optimizer.hyperparam.get_dict())
                fact = f"{{}} changes {setting!r}, which {type(optimizer).__name__} does not have."
                self._found.append(Finding([name], fact, f"Name one of its settings: {known}."))

    def findings(self, progress: Progress) -> Iterable[Finding]:
        return self._found


def _reads(thing: Any, attribute: str) -> bool:
    """Whether the user's code in `thing` names the attribute, so that the shift may matter."""
    own = (each for each in functions_of(thing) if is_user_code(each))
    return any(attribute in each.__code__.co_names for each in own)
