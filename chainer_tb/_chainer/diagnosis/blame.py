"""Follows the NaN or Inf that an update ended with back to where it began.

Only what led to it is followed, so a mask of -inf elsewhere in the model takes no blame. Where
the evidence ends, the diagnosis says that the cause is not known.
"""

from __future__ import annotations

import linecache
import math

import numpy as np

from ..._base import arrays
from ..._base.masking import mask
from ..compat import frames, internals
from . import batches, update_rules
from .cause import UNKNOWN, Diagnosis
from .growth import BlowUp
from .growth_cause import explain_growth
from .update_watch import Checkpoint, Moment, UpdateWatch
from .value_range import Place, Range, Step, describe, worst

#: A function cannot help overflowing on inputs of this size.
_HUGE = 1e15


class Blame:
    """Explains an update that did not end with finite numbers.

    Args:
        obstacle: What kept the update's functions from being traced, if anything did.
        is_first: No earlier update of this start was watched.
    """

    def __init__(self, watch: UpdateWatch, obstacle: str, is_first: bool) -> None:
        self._watch, self._obstacle, self._is_first = watch, obstacle, is_first

    def diagnose(self, blow_up: BlowUp | None) -> Diagnosis:
        found = self._first_cause()
        if blow_up is None or not found.may_be_overflow:
            return found
        # The blow-up is the cause, so the rest is only how it ended.
        facts = [*blow_up.facts, ("in the end", found.finding), *found.facts]
        return explain_growth(self._watch.model, blow_up, facts)

    def _first_cause(self) -> Diagnosis:
        watch = self._watch
        loss = next((each for each in watch.losses if each.badness), None)
        spoilt = next(((e, path) for e in watch.checkpoints for path in e.weights.bad), None)
        if loss is not None and not self._obstacle:
            return self._of_array(loss)
        if spoilt is not None and (loss is None or spoilt[0].moment is Moment.BEFORE_OPTIMIZER):
            return self._of_weights(*spoilt)
        if loss is not None:
            return self._untraced("the loss")
        path = next((path for path, each in watch.gradients.items() if each.badness), None)
        return self._of_statistics() if path is None else self._of_gradient(path)

    def _of_array(self, found: Range) -> Diagnosis:
        reader = worsener = None
        while True:
            step = found.maker
            inputs = step and (worst(step.gradients) or worst(step.inputs))
            earlier = worst(found.parts or ()) or inputs
            if not earlier:
                break
            if step is not None:
                reader, worsener = step, step if found.badness > earlier.badness else worsener
            found = earlier
        if found.maker is not None:
            return self._of_function(found.maker, found)
        facts = _facts_of(reader, "first read by")
        if found.parameter is not None:
            path = found.parameter
            spoilt = next((e for e in self._watch.checkpoints if path in e.weights.bad), None)
            if spoilt is None or not self._has_stepped(spoilt.optimizer):
                return self._of_weights_outside(path)._replace(facts=facts)
            return self._of_weights(spoilt, path)
        if found.parts is not None:
            cause = f"{UNKNOWN}: it was in a gradient, but no backward step made it."
            advice = "Check the gradient that you set, and the loss scale."
            return Diagnosis(cause, advice, facts, True)
        return self._of_input(found, reader, worsener)._replace(facts=facts)

    def _of_function(self, step: Step, made: Range) -> Diagnosis:
        name, facts = _name(step.place), _facts_of(step, "function")
        size = max((each.size for each in (*step.inputs, *step.gradients)), default=0.0)
        outlier = batches.outlier(self._watch.batches)
        if outlier and size > 1e4:
            cause = f"{name} overflowed on a batch with huge values."
            return Diagnosis(cause, f"Look at {outlier}.", facts, True)
        if size > _HUGE:
            cause = f"{UNKNOWN}: {name} overflowed, but its inputs had already reached {size:.3g}."
            return Diagnosis(cause, "Check the scale of the data and the weights.", facts, True)
        inputs = "" if step.is_backward else describe(step.inputs[:2])
        cause = f"{name} made NaN or Inf{' in backward' * step.is_backward} from finite inputs"
        where = frames.at_line(step.place.line)
        advice = f"Keep its input{where} in a safe range, as with F.clip or a small epsilon"
        advice += ", or use float32." if made.is_half else "."
        return Diagnosis(cause + (f" ({inputs})." if inputs else "."), advice, facts, True)

    def _of_input(self, found: Range, reader: Step | None, worsener: Step | None) -> Diagnosis:
        """For an array that no Chainer function made."""
        watch = self._watch
        example = batches.source_of(found.array, watch.batches)
        if example is not None:
            cause = f"The batch already held NaN or Inf, in {example}."
            return Diagnosis(cause, "Mend that example, or leave it out.")
        where = "the loss" if reader is None else _name(reader.place)
        if reader is not None and found.is_reciprocal and found.badness < 3:
            cause = f"A division by zero{frames.at_line(reader.place.line)} made Inf."
            return Diagnosis(cause, "Check the divisor, such as a count of examples that is 0.")
        if found.attribute.startswith("parameter") or (found.attribute and found.badness > 1):
            cause = f"The {found.attribute}, which no optimizer has, already held NaN or Inf."
            return Diagnosis(
                cause, "Check the weights that were loaded, and the code that sets it."
            )
        cause = f"it reached {where} in an array that no Chainer function made"
        example = batches.first_non_finite(watch.batches)
        if example is not None:
            advice = f"Check your NumPy code, and {example}, which is not finite either."
            return Diagnosis(f"{UNKNOWN}: {cause}.", advice)
        if found.badness == 1 and worsener is not None:
            name = _name(worsener.place)
            cause = f"{name} turned the -Inf of a mask or other array into NaN or Inf."
            return Diagnosis(cause, "Check for a row that is all masked, or use -1e9 for -Inf.")
        before = worst(watch.flow.made[: found.earlier])
        if before is not None and before.badness > 1:
            advice = "Check your NumPy code. It may have passed on an earlier NaN or Inf:"
            earlier = self._of_array(before).finding
            return Diagnosis(f"{UNKNOWN}: {cause}.", f"{advice} {earlier}")
        if watch.batches and arrays.is_among(found.array, watch.converted):
            cause = "The converter made NaN or Inf from a batch that was finite."
            return Diagnosis(cause, "Check its arithmetic, such as a division by zero.")
        others = "your NumPy code" if watch.batches else "the batch, your NumPy code"
        advice = f"Check {others}, and any state that is kept between updates."
        return Diagnosis(f"{UNKNOWN}: {cause}.", advice)

    def _of_weights(self, checkpoint: Checkpoint, path: str) -> Diagnosis:
        """`checkpoint` is the first at which the parameter was not finite."""
        moment, name, _, made, gradients = checkpoint
        if moment is Moment.BEFORE_OPTIMIZER:
            return self._of_weights_outside(path)
        if moment is Moment.END:
            if not self._has_stepped(name):
                if path in self._watch.gradients:
                    return self._of_gradient(path)
                cause = f"{UNKNOWN}: {path} holds it, and no step of its optimizer was seen."
                return Diagnosis(cause, "Check the code that changes it.", (), True)
            cause = f"Code that ran after the optimizer {name} put NaN or Inf in {path}."
            return Diagnosis(cause, "Check what your updater does to the weights after `update`.")
        if moment is not Moment.AFTER_RULE:
            return self._of_hook(name, path)
        if gradients is not None and path in gradients.bad:
            earlier = self._watch.checkpoints[: self._watch.checkpoints.index(checkpoint)]
            before = [
                e for e in earlier if (e.optimizer, e.moment) == (name, Moment.BEFORE_OPTIMIZER)
            ]
            known = before[-1].gradients if before else None
            if known is not None and not known.bad:
                return self._of_hook(name, f"the gradient of {path}")
            # A hook such as GradientClipping spreads one gradient's NaN to all the others.
            return self._of_gradient(path if known is None else next(iter(known.bad)), made)
        return self._of_rule(name, path, gradients.size if gradients else 0.0)

    def _of_rule(self, name: str, path: str, size: float) -> Diagnosis:
        """The weights were finite before the step, and so was the gradient, which had `size`."""
        model = self._watch.model
        parameter = dict(model.parameters[name])[path]
        rule, is_half = parameter.update_rule, parameter.dtype == np.float16
        most = size * math.sqrt(parameter.size)  # No value of the gradient was larger.
        settings = rule.hyperparam.get_dict()
        numbers, odd = update_rules.numbers_in(rule), update_rules.setting_out_of_range(rule)
        facts = [("settings", ", ".join(f"{key}={value}" for key, value in settings.items()))]
        cause = f"The optimizer {name} made NaN or Inf in {path} from finite weights and gradients."
        limit = float(np.finfo(np.float16 if is_half else np.float32).max)
        rate = abs(numbers.get("lr", numbers.get("alpha", 0)))
        if not rate * max(1.0, most) < limit / 1e3:
            return Diagnosis(cause, "Check its learning rate.", facts, True)
        has_no_eps = numbers.get("eps", 1) < (1e-7 if is_half else 1e-45)
        if odd or has_no_eps:
            return Diagnosis(cause, f"Check its {odd or 'eps'}.", facts, True)
        # A step cannot spoil its state with a gradient whose square is finite.
        spoilt, negative = update_rules.spoilt_state(rule), update_rules.negative_squares(rule)
        if negative or (spoilt and most < math.sqrt(limit)):
            what = "negative squares" if negative else "NaN or Inf"
            cause = f"The state {negative or spoilt!r} of the optimizer {name} held {what}, "
            advice = "Check the optimizer's state that was loaded, and the code that changes it."
            return Diagnosis(f"{cause}for {path}.", advice, facts)
        if self._watch.has_skipped and most < math.sqrt(limit) and update_rules.is_stock(rule):
            return self._of_weights_outside(path)  # That rule cannot have made it.
        cause = f"{UNKNOWN}: it was first seen in {path} after the step of the optimizer {name}."
        advice = f"Its gradient had the size {size:.3g}. Check the rule and its own hooks."
        return Diagnosis(cause, advice, facts, True)

    def _of_weights_outside(self, path: str) -> Diagnosis:
        cause = f"The parameter {path} already held NaN or Inf before its optimizer ran."
        if self._is_first:
            return Diagnosis(cause, "Check its initializer, or the weights that were loaded.")
        return Diagnosis(cause, "Check the extensions and other code that change the weights.")

    def _of_hook(self, name: str, what: str) -> Diagnosis:
        hooks = ", ".join(internals.hooks_of(self._watch.model.optimizers[name]))
        cause = f"A hook of the optimizer {name} put NaN or Inf in {what}."
        return Diagnosis(cause, f"Check its hooks: {hooks}.", (), True)

    def _of_gradient(self, path: str, made: float = math.inf) -> Diagnosis:
        """Only the first `made` arrays of the update can be to blame."""
        if self._obstacle:
            return self._untraced(f"the gradient of {path}")
        passed = worst(e for e in self._watch.flow.gradients.get(path, ()) if e.earlier < made)
        if passed is not None:
            return self._of_array(passed)
        cause = f"NaN or Inf got into the gradient of {path} outside of the backward steps."
        advice = "Check for a missing cleargrads, code that edits gradients, and other processes."
        return Diagnosis(cause, advice, (), True)

    def _of_statistics(self) -> Diagnosis:
        path = next(iter(self._watch.statistics.bad))
        if path in self._watch.statistics_before.bad:
            cause = f"The running statistic {path} already held NaN or Inf when the update began."
            return Diagnosis(cause, "Check the weights that were loaded, and the extensions.")
        cause = f"The running statistic {path} became NaN or Inf, which spoils validation."
        outlier = batches.outlier(self._watch.batches)
        advice = f"Look at {outlier}." if outlier else "Check the scale of that link's input."
        return Diagnosis(cause, advice, (), not outlier)

    def _has_stepped(self, optimizer: str) -> bool:
        found = (each for each in self._watch.checkpoints if each.optimizer == optimizer)
        return any(each.moment is not Moment.END for each in found)

    def _untraced(self, what: str) -> Diagnosis:
        example = batches.first_non_finite(self._watch.batches)
        advice = "Try chainer.set_debug(True)." if example is None else f"Look at {example} first."
        return Diagnosis(f"{UNKNOWN}: it is in {what}, but {self._obstacle}.", advice, (), True)


def _name(place: Place) -> str:
    return f"{place.function} in {place.link}" if place.link else place.function


def _facts_of(step: Step | None, role: str) -> list[tuple[str, str]]:
    if step is None:
        return []
    function, link, line = step.place
    facts = [
        (role, function),
        ("link", link),
        ("pass", "backward" if step.is_backward else "forward"),
    ]
    if line is not None:
        facts += [("line", "{}:{}".format(*line)), ("code", mask(linecache.getline(*line).strip()))]
    facts += [("inputs", describe(step.inputs)), ("gradients", describe(step.gradients))]
    return [fact for fact in facts if fact[1]]
