"""Says why the loss or the weights grew until they overflowed."""

from __future__ import annotations

from ..compat import internals
from . import update_rules
from .cause import UNKNOWN, Diagnosis
from .growth import BlowUp
from .update_watch import Model

_SLOW_DOWN = "Lower the learning rate, or add the optimizer hook GradientClipping."


def explain_growth(model: Model, blow_up: BlowUp, facts: list[tuple[str, str]]) -> Diagnosis:
    cause = f"The {blow_up.what} began to grow at iteration {blow_up.iteration}"
    if blow_up.outlier:
        cause += ", on a batch with huge values, and ended in NaN or Inf."
        return Diagnosis(cause, f"Look at {blow_up.outlier}.", facts)
    if not blow_up.is_by_optimizer:
        cause = "Code other than the optimizer made the weights grow, up to NaN or Inf."
        return Diagnosis(cause, "Check the code that changes the weights.", facts)
    if blow_up.by_hooks_of:
        hooks = ", ".join(internals.hooks_of(model.optimizers[blow_up.by_hooks_of]))
        cause = f"The hooks of the optimizer {blow_up.by_hooks_of} made the weights grow"
        return Diagnosis(f"{cause}, up to NaN or Inf.", f"Check its hooks: {hooks}.", facts)
    pairs = [pair for each in model.parameters.values() for pair in each]
    rules = {path: p.update_rule for path, p in pairs if getattr(p.update_rule, "enabled", 0)}
    odd = next(filter(None, map(update_rules.setting_out_of_range, rules.values())), "")
    if odd:
        advice = f"Check the optimizer's {odd}, which is out of range."
        return Diagnosis(f"{cause}, and ended in NaN or Inf.", advice, facts)
    if blow_up.never_cleared:
        cause += f", and the gradients of {blow_up.never_cleared} were never cleared."
        return Diagnosis(cause, "Call cleargrads() before backward().", facts)
    if blow_up.has_fallen:
        cause = f"The loss fell without bound from iteration {blow_up.iteration}"
        return Diagnosis(f"{cause}, to NaN or Inf.", "Check the sign of each of its terms.", facts)
    hooked = next((path for path, rule in rules.items() if internals.hooks_of(rule)), None)
    if hooked is not None:
        hooks = ", ".join(internals.hooks_of(rules[hooked]))
        advice = f"Check the learning rate, and the hooks on {hooked}: {hooks}."
        return Diagnosis(f"{UNKNOWN}: t{cause[1:]}.", advice, facts)
    if not blow_up.has_risen:
        cause = f"{UNKNOWN}: the weights grew from iteration {blow_up.iteration}, but the loss"
        advice = "Check the optimizer's settings, and any term that rewards large weights."
        return Diagnosis(f"{cause} did not.", advice, facts)
    return Diagnosis(f"{cause}, and ended in NaN or Inf.", _SLOW_DOWN, facts)
