"""Updates that leave the weights as they were."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterable

import numpy as np

from ..check import Check, Finding, Progress, gradient_in, is_trained, sample_of

#: A warm-up may last for two epochs. If epochs are not known, it may last for this many updates.
_PATIENCE = 2000
#: Of a model's matrices, this many are sampled.
_MAX_SAMPLED = 8


@dataclasses.dataclass
class _History:
    """What the traced updates of one optimizer have shown."""

    #: The settings of its parameter with the highest rate.
    settings: Any = None
    setting: str = ""
    rate: float = 0.0
    peak: float = 0.0
    is_half: bool = False
    has_moved: bool = False
    #: The update from which the weights have stood still while the rate did not rise.
    still_since: int | None = None
    is_still: bool = False


class LostUpdates(Check):
    """Weights also stand still once they have converged, so the rate must explain it."""

    name = "lost_updates"
    about = "A rate that is zero or has decayed to nothing, and updates lost to float16"
    obstacle = "no update had a gradient"

    def __init__(self) -> None:
        self._before: list[tuple[Any, Any]] = []
        self._histories: dict[str, _History] = {}

    def before_update(self, name: str, optimizer: Any) -> None:
        own = list(filter(is_trained, optimizer.target.params()))
        own = [each for each in own if each.ndim > 1] or own
        self._before = [(p, sample_of(p)) for p in own[:: len(own) // _MAX_SAMPLED + 1]]

    def after_any_update(self, name: str, optimizer: Any) -> None:
        """A cyclic rate may be zero in just the updates that are traced."""
        history = self._histories.get(name)
        if history and history.is_still and _rate_in(history.settings)[1] > history.rate:
            history.is_still, history.still_since = False, None

    def after_update(self, name: str, optimizer: Any) -> None:
        sampled, self._before = self._before, []
        rules = [each.update_rule for each in optimizer.target.params() if is_trained(each)]
        settings = max((each.hyperparam for each in rules), key=_rate_in, default=None)
        setting, rate = _rate_in(settings)
        history = self._histories.get(name) or _History()
        is_tiny = _is_tiny(rate, history.peak)
        # Momentum still changes the last digits of the weights long after the rate is tiny.
        lost = _share_lost(sampled, 1e-5 if is_tiny else 0.0)
        if lost is None or not setting:
            return
        self.obstacle, self._histories[name] = "", history
        halves = [p.update_rule for p, before in sampled if before.dtype == np.float16]
        history.is_half = any(not getattr(each, "_use_fp32_update", False) for each in halves)
        history.is_still = lost > 0.9 if is_tiny else history.is_half and lost > 0.6
        history.settings = settings
        history.has_moved |= not history.is_still
        if not history.is_still or rate > history.rate:
            history.still_since = None
        history.setting, history.rate, history.peak = setting, rate, max(rate, history.peak)

    def findings(self, progress: Progress) -> Iterable[Finding]:
        for name, history in self._histories.items():
            if history.is_still and history.still_since is None:
                history.still_since = progress.updates
            if history.still_since is not None and _has_lasted(history, progress):
                yield _finding(name, history)


def _is_tiny(rate: float, peak: float) -> bool:
    return rate <= max(1e-9, 1e-5 * peak)


def _share_lost(sampled: list[tuple[Any, Any]], tolerance: float) -> float | None:
    """The share of the gradient that is on weights that have not changed. None without one."""
    lost = whole = 0.0
    for parameter, before in sampled:
        gradient = gradient_in(parameter)
        if gradient is not None:
            sizes = np.abs(sample_of(gradient), dtype=np.float64)
            lost += sizes[np.abs(sample_of(parameter) - before) <= tolerance * np.abs(before)].sum()
            whole += sizes.sum()
    return lost / whole if 0 < whole < np.inf else None


def _rate_in(settings: Any) -> tuple[str, float]:
    """The name and the value of the learning rate. Adam's is its `alpha`."""
    for name in "lr", "alpha":
        if hasattr(settings, name):
            return name, abs(float(getattr(settings, name) * getattr(settings, "eta", 1)))
    return "", 0.0


def _has_lasted(history: _History, progress: Progress) -> bool:
    """A schedule may begin or end at zero, but not spend much of the run there."""
    since, now = history.still_since or 0, progress.updates
    if progress.is_final:
        return now >= 3 and since <= 0.7 * now
    is_past_warm_up = now >= _PATIENCE if progress.epochs is None else progress.epochs >= 2
    return now >= max(32, 2 * since) and (history.has_moved or is_past_warm_up)


def _finding(name: str, history: _History) -> Finding:
    setting, rate = history.setting, history.rate
    if history.is_half and not _is_tiny(rate, history.peak):
        fact = "Most of each update of {} is lost, because it is too small for float16 weights."
        return Finding([name], fact, "Call optimizer.use_fp32_update().")
    if history.peak > rate:
        fact = f"The {setting} of {{}} has fallen from {history.peak:.3g} to {rate:.3g}, and the "
        fact += "weights no longer change."
        return Finding(
            [name], fact, "Check the schedule's trigger. By default it is each iteration."
        )
    fact = f"The {setting} of {{}} is {rate:.3g}, and the weights do not change."
    return Finding([name], fact, "Raise it, and look for an integer division.")
