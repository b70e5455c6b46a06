"""Gradients that are cleared too seldom or too often, or that no step uses."""

from __future__ import annotations

import collections
from typing import Any, Iterable

import chainer

from ..check import Check, Finding, Progress, checksum_of, gradient_in, has_gradient, is_trained
from ..update_trace import BackwardPass

#: A fault is reported once this many updates have shown it, if no update has been sound.
_TIMES = 3


class _PerUpdateCheck(Check):
    """Judges each optimizer at each of its updates."""

    def __init__(self) -> None:
        self._faults: collections.Counter[tuple[str, str]] = collections.Counter()
        self._sound: set[str] = set()

    def _count(self, name: str, fact: str) -> None:
        """An empty `fact` means that the update was sound."""
        self.obstacle = ""
        self._faults[name, fact] += 1
        if not fact:
            self._sound.add(name)

    def _established(self, progress: Progress) -> Iterable[tuple[str, str]]:
        least = 2 if progress.is_final else _TIMES
        found = (key for key, count in self._faults.items() if count >= least)
        return [(name, fact) for name, fact in found if name not in self._sound]


class NeverCleared(_PerUpdateCheck):
    """Every pass of an update must find an old gradient. In a GAN, some do so harmlessly."""

    name, about = "never_cleared", "A missing cleargrads"
    obstacle = "too few updates were traced"

    def __init__(self) -> None:
        super().__init__()
        #: By the id of a parameter: whether every pass since its update has met a gradient.
        self._is_stale: dict[int, bool] = {}

    def before_backward(self, backward: BackwardPass) -> None:
        for key, parameter in backward.reached.items():
            if self._is_stale.get(key, True) and is_trained(parameter):
                self._is_stale[key] = has_gradient(parameter)

    def after_update(self, name: str, optimizer: Any) -> None:
        named = dict(optimizer.target.namedparams())
        seen = {path: self._is_stale.pop(id(each), None) for path, each in named.items()}
        stale = [path for path in seen if seen[path]]
        is_any_cleared = False in seen.values()
        if optimizer.t > 1 and stale:
            part = f"{name}{min(stale)} of " if is_any_cleared else ""
            self._count(name, f"The gradients of {part}{{}}")
        elif optimizer.t > 1 and is_any_cleared:
            self._count(name, "")

    def findings(self, progress: Progress) -> Iterable[Finding]:
        for name, start in self._established(progress):
            fact = f"{start} are never cleared, so each update adds to those of all earlier ones."
            yield Finding([name], fact, "Call cleargrads() on the whole model before backward().")


class ClearedEarly(_PerUpdateCheck):
    name, about = "cleared_early", "A cleargrads that throws gradients away"

    def __init__(self) -> None:
        super().__init__()
        #: By the id of a parameter: the site of its last pass, and a checksum of what that left.
        self._left: dict[int, tuple[object, int]] = {}
        #: By the id of a parameter: a checksum of its values at that pass.
        self._weights: dict[int, int] = {}
        #: Those whose gradient was cleared between two passes from one site.
        self._lost: set[int] = set()
        self._facts: dict[str, str] = {}
        self._probes: list[Any] = []

    def before_backward(self, backward: BackwardPass) -> None:
        self._facts = {}  # An optimizer that is given a loss function makes its own pass.
        self._probes = []
        for optimizer in backward.trace.optimizers.values():
            own = [p for p in optimizer.target.params() if id(p) in backward.reached]
            for probe in sorted(filter(is_trained, own), key=lambda each: each.size)[:2]:
                site, _ = self._left.get(id(probe), (None, 0))
                before, now = self._weights.get(id(probe)), checksum_of(probe)
                self._weights[id(probe)] = now
                # A script that has moved the weights itself has used the gradient.
                if site is not backward.site or before != now:
                    self._lost.discard(id(probe))
                elif not has_gradient(probe):
                    self._lost.add(id(probe))
                self._probes.append(probe)

    def after_backward(self, backward: BackwardPass) -> None:
        probes, self._probes = self._probes, []
        for probe in probes:
            self._left.pop(id(probe), None)
            if has_gradient(probe):
                self._left[id(probe)] = backward.site, _gradient_checksum(probe)

    def before_update(self, name: str, optimizer: Any) -> None:
        probes = [each for each in optimizer.target.params() if id(each) in self._left]
        if probes and not any(map(has_gradient, optimizer.target.params())):
            self._facts[name] = "The gradients of {} are cleared between backward() and update()"
        elif probes and all(
            id(p) in self._lost and self._left[id(p)][1] == _gradient_checksum(p) for p in probes
        ):
            self._facts[name] = "The gradients of {} are cleared between the batches of one update"

    def after_update(self, name: str, optimizer: Any) -> None:
        keys = set(map(id, optimizer.target.params()))
        if not keys.isdisjoint(self._left):
            self._count(name, self._facts.pop(name, ""))
        self._left = {key: each for key, each in self._left.items() if key not in keys}
        self._lost -= keys

    def findings(self, progress: Progress) -> Iterable[Finding]:
        for name, fact in self._established(progress):
            fix = "Call cleargrads() once for each update, before its first backward()."
            yield Finding([name], f"{fact}, so they are lost.", fix)


class NoBackward(_PerUpdateCheck):
    """A script may set the gradients itself."""

    name, about = "no_backward", "A missing backward"
    obstacle = "no update was traced"

    def __init__(self) -> None:
        super().__init__()
        self._has_passes = self._has_gradient = False

    def before_backward(self, backward: BackwardPass) -> None:
        self._has_passes = True

    def before_update(self, name: str, optimizer: Any) -> None:
        self._has_gradient = self._has_passes or any(map(has_gradient, optimizer.target.params()))

    def after_update(self, name: str, optimizer: Any) -> None:
        needs_one = isinstance(optimizer, chainer.GradientMethod)
        is_sound = self._has_passes or self._has_gradient or not needs_one
        self._count(name, "" if is_sound else "The updates of {} have had no gradient.")

    def findings(self, progress: Progress) -> Iterable[Finding]:
        for name, fact in self._established(progress) if not progress.passes else ():
            yield Finding([name], fact, "Call backward() on the loss before update().")


class NoUpdate(Check):
    """One of several optimizers may begin late, so that is judged only at the end."""

    name, about = "no_update", "An optimizer that never makes an update"
    _PASSES = 50

    def __init__(self) -> None:
        #: For each optimizer whose model has had a gradient: a checksum of its first weights.
        self._idle: dict[str, int] = {}
        self._busy: set[str] = set()
        self._cleared: collections.Counter[str] = collections.Counter()

    def before_backward(self, backward: BackwardPass) -> None:
        self.obstacle = ""
        for name, optimizer in backward.trace.optimizers.items():
            parameters = () if name in self._busy else optimizer.target.params()
            own = [p for p in parameters if id(p) in backward.reached and is_trained(p)]
            checksum = checksum_of(*own)
            if own and self._idle.setdefault(name, checksum) != checksum:
                self._busy.add(name)  # The script has its own rule.
            self._cleared[name] += bool(own) and not any(map(has_gradient, own))

    def after_any_update(self, name: str, optimizer: Any) -> None:
        self._busy.add(name)

    def findings(self, progress: Progress) -> Iterable[Finding]:
        for name in sorted(self._idle.keys() - self._busy):
            is_wasted = not progress.updates and self._cleared[name] >= self._PASSES - 2
            if is_wasted or (
                progress.is_final and progress.passes >= 3 and self._cleared[name] > 1
            ):
                fact = "The optimizer of {} has made no update, though its gradients are computed."
                yield Finding([name], fact, "Call its update() after backward().")


def _gradient_checksum(parameter: Any) -> int:
    gradient = gradient_in(parameter)
    return 0 if gradient is None else checksum_of(gradient)
