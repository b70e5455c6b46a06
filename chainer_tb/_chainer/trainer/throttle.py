"""Decides which reported values are written."""

from __future__ import annotations

from typing import Any, Callable, Mapping, Union

import chainer
from chainer.training import Trainer
from chainer.training.triggers import IntervalTrigger, ManualScheduleTrigger

from ..._base.selection import Selection
from ..._base.warnings import WarnOnce, listed
from ..._record.values.base import Value
from ..._record.values.render import KINDS
from .loop import Loop
from .reporting import Unthrottled
from .triggers import Schedule, TriggerArgument, say_unfired

TriggersArgument = Union[Mapping[Any, TriggerArgument], None]

_FORESEEABLE = IntervalTrigger, ManualScheduleTrigger


class _Rule:
    """One item of `triggers`. A firing lets the next value of every key through."""

    def __init__(self, selector: str | type, trigger: TriggerArgument) -> None:
        self.selector = selector
        self.name = f"key {selector}" if isinstance(selector, str) else f"kind {selector.__name__}"
        self.schedule = Schedule(trigger, f"The trigger for the {self.name}")
        #: The keys that went through since the last firing, or None before the first.
        self.served: set[str] | None = None
        #: The keys that were reported only before the first firing.
        self.unserved: set[str] = set()
        #: The epoch, with its fraction, at the end of the last two iterations.
        self.epochs: tuple[float, float] | None = None

    def may_fire(self, loop: Loop) -> bool:
        """Only for Chainer's intervals and schedules can it be known that it will not."""
        trigger, updater = self.schedule.trigger, loop.trainer.updater
        if type(trigger) not in _FORESEEABLE:
            return True
        if trigger.unit == "iteration":
            end: float = loop.step
            start = end - 1
        else:  # An update may take more batches after the report, as the last one may have.
            before, start = self.epochs or (updater.previous_epoch_detail or 0,) * 2
            end = max(updater.epoch_detail, start + 1.001 * (start - before))
        if hasattr(trigger, "period"):
            return bool(start // trigger.period != end // trigger.period)
        return any(start < point <= end for point in trigger.points)

    def covers(self, key: str, kind: type) -> bool:
        if isinstance(self.selector, str):
            return key in Selection(self.selector)
        if self.selector is float:
            return not issubclass(kind, Value)
        return issubclass(kind, self.selector)


class Throttle:
    def __init__(self, triggers: TriggersArgument) -> None:
        if not isinstance(triggers, (Mapping, type(None))):
            raise TypeError(
                "triggers must be a dict such as {chainer_tb.Image: (100, 'iteration')}, "
                f"not {triggers!r}."
            )
        for selector in triggers or {}:
            is_kind = isinstance(selector, type) and issubclass(selector, KINDS)
            if not (isinstance(selector, str) or selector is float or is_kind):
                raise TypeError(
                    "A key of triggers must be a key pattern, float, or a kind of value such as "
                    f"chainer_tb.Image, not {selector!r}."
                )
        rules = [_Rule(*item) for item in (triggers or {}).items()]
        self._rules = sorted(rules, key=lambda rule: not isinstance(rule.selector, str))
        self._rule_for: dict[tuple[str, type], _Rule | None] = {}

    def __bool__(self) -> bool:
        return bool(self._rules)

    def poll(self, trainer: Trainer, warn: WarnOnce) -> None:
        """Call this once an iteration, because triggers have state."""
        for rule in self._rules:
            try:
                if rule.schedule(trainer):
                    rule.served = set()
                if getattr(rule.schedule.trigger, "unit", None) == "epoch":
                    now = trainer.updater.epoch_detail
                    rule.epochs = rule.epochs[1] if rule.epochs else now, now
            except Exception as error:
                problem = f"The trigger for the {rule.name} raised {error!r} and did not fire."
                warn(rule.name, problem)

    def note_served(self, keys: list[str]) -> None:
        """These keys have had their value since the last firing."""
        for rule in self._rules:
            if rule.served is not None:
                rule.served.update(keys)

    def is_due(self, key: str, value: object) -> bool:
        rule = self._rule(key, value)
        return rule is None or (rule.served is not None and key not in rule.served)

    def may_admit(self, key: str, value: object, loop: Loop) -> bool:
        """Whether the value can be due at the end of this iteration. It calls no trigger."""
        rule = self._rule(key, value)
        if rule is None or (rule.served is not None and key not in rule.served):
            return True
        try:
            return rule.may_fire(loop)
        except (AttributeError, TypeError):  # An updater of the user's may count no epochs.
            return True

    def admit(self, key: str, value: object) -> bool:
        """Whether the value is due. If so, it uses up the firing."""
        rule = self._rule(key, value)
        if rule is None:
            return True
        if rule.served is None:
            rule.unserved.add(key)
        if rule.served is None or key in rule.served:
            return False
        rule.served.add(key)
        rule.unserved.discard(key)
        return True

    def say_unserved(self, lacks: Callable[[str], bool]) -> None:
        """Names the keys that a trigger held back for the whole run, and that the run `lacks`."""
        for rule in self._rules:
            keys, rule.unserved = sorted(filter(lacks, rule.unserved)), set()
            if keys:
                say_unfired(listed(keys), rule.schedule)

    def _rule(self, key: str, value: object) -> _Rule | None:
        signature = key, type(value)
        if signature not in self._rule_for:
            rules = [] if isinstance(value, Unthrottled) else self._rules
            self._rule_for[signature] = next((r for r in rules if r.covers(*signature)), None)
        return self._rule_for[signature]

    def save(self, serializer: chainer.Serializer) -> dict[str, Any]:
        """Saves the triggers, and returns the rest of the state."""
        for number, rule in enumerate(self._rules):
            rule.schedule.serialize(serializer[f"trigger_{number}"])
        return {r.name: None if r.served is None else sorted(r.served) for r in self._rules}

    def load(self, deserializer: chainer.Deserializer, saved: dict[str, Any]) -> None:
        """Finds each rule by name, since the script's `triggers` may have changed."""
        for rule in self._rules:
            number = list(saved).index(rule.name) if rule.name in saved else "absent"
            rule.schedule.serialize(deserializer[f"trigger_{number}"])
            rule.epochs = None
            rule.served = None if saved.get(rule.name) is None else set(saved[rule.name])
