"""What is wrong with the settings or the state of an update rule."""

from __future__ import annotations

import math
from numbers import Real

import chainer

from ..compat import internals
from .value_range import Range

#: Each of these multiplies a running sum in every step, so it must be from 0 to 1.
_DECAYS = "momentum", "beta1", "beta2", "rho"
#: In a rule that has an `eps`, these are sums of squares, of which it takes the root.
_SQUARES = "g2", "h", "ms", "msdx", "msg", "n", "v", "vhat"


def numbers_in(rule: chainer.UpdateRule) -> dict[str, float]:
    """Its settings that are numbers."""
    settings = rule.hyperparam.get_dict()
    return {key: float(each) for key, each in settings.items() if isinstance(each, Real)}


def setting_out_of_range(rule: chainer.UpdateRule) -> str:
    """The first setting that is out of range, such as ``momentum=9``. Empty if there is none."""
    numbers = numbers_in(rule)
    # Beside an `lr`, `alpha` is a decay. In Adam, it is the rate.
    decays = (*_DECAYS, "alpha") if "lr" in numbers else _DECAYS
    for key, value in numbers.items():
        is_positive = key in (*decays, "lr", "alpha", "eps", "eta", "weight_decay_rate")
        if not math.isfinite(value) or (is_positive and value < 0) or (key in decays and value > 1):
            return f"{key}={value:g}"
    return ""


def spoilt_state(rule: chainer.UpdateRule) -> str:
    """The key of a state that is not finite. Empty if there is none."""
    return next((key for key, each in (rule.state or {}).items() if Range(each).badness), "")


def negative_squares(rule: chainer.UpdateRule) -> str:
    """The key of a sum of squares that is below zero. Empty if there is none."""
    state = (rule.state or {}) if "eps" in numbers_in(rule) else {}
    ends = {key: Range(state[key]).ends for key in _SQUARES if key in state}
    return next((key for key, each in ends.items() if each and each[0] < 0), "")


def is_stock(rule: chainer.UpdateRule) -> bool:
    """Whether an update rule is one of Chainer's, with no hook and no method replaced."""
    is_edited = any(name.startswith("update") for name in vars(rule))
    return type(rule).__module__.startswith("chainer.") and not (
        is_edited or internals.hooks_of(rule)
    )
