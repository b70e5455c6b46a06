"""Names a run's bottleneck and the next step, as far as the figures support them."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

import chainer
from chainer.training import Trainer

from ..compat import gpus, internals
from .function_times import Trace
from .stopwatch import (
    BACKWARD,
    CONVERTER,
    DATA,
    FORWARD,
    HOOKS,
    OPTIMIZER,
    PARTS,
    REST,
    UPDATE,
    Stopwatch,
)

_MODEL = "model"
#: The least share of the whole time for a bottleneck, and for a link that is named.
_BOTTLENECK, _LINK = 0.35, 0.2
#: What takes fewer seconds an iteration is not worth a change.
_SLOW = 1e-3
_LONG_LOG = 100


class Verdict(NamedTuple):
    owner: str
    share: float
    finding: str
    advice: str = ""


def verdict_of(trainer: Trainer, watch: Stopwatch, trace: Trace | None) -> Verdict:
    mean = {owner: seconds / watch.iterations for owner, seconds in watch.total.items()}
    whole, parts = sum(mean.values()), {part: mean.pop(part, 0.0) for part in PARTS}
    is_on_gpu = bool(gpus.of_trainer(trainer))
    if is_on_gpu and trace is not None:
        # A kernel's time falls to whatever next waits for it. Only traced updates wait at once.
        scale = sum(parts.values()) / sum(trace.parts.values())
        parts = {part: scale * trace.parts[part] for part in PARTS}
    if is_on_gpu and trace is None:
        mean[UPDATE] = sum(parts.values())
    else:
        outside = 0.0 if trace is None else _part_of(parts, FORWARD, trace.outside, trace)
        mean[CONVERTER], mean[REST] = parts[CONVERTER], parts[REST] + outside
        mean[_MODEL] = parts[FORWARD] + parts[BACKWARD] - outside
        mean[OPTIMIZER] = parts[OPTIMIZER] + parts[HOOKS]
    owner = max(mean, key=mean.__getitem__)
    share = mean[owner] / whole
    name, detail, advice = _describe(trainer, owner, parts, whole, trace)
    if watch.triggers.get(owner, 0.0) / watch.iterations > mean[owner] / 2:
        name = "the trainer's stop trigger" if owner == REST else f"the trigger of {name}"
        detail, advice = "", "That is called in every iteration, so make it quicker."
    elif watch.calls[owner] == 1 and not watch.is_resumed:
        advice = "It has run only once so far. Make it quicker, or run it less often if it recurs."
    figure = f"{share:.0%} of the time{detail}."
    if share < _BOTTLENECK:
        finding = f"There is no one bottleneck. The most goes to {name}: {figure}"
        return Verdict(owner, share, finding)
    if is_on_gpu and owner.startswith("extensions/"):
        figure += " On a GPU, that may include waiting for the update's last kernels."
    finding = f"The bottleneck is {name}: {figure}"
    return Verdict(owner, share, finding, advice if mean[owner] >= _SLOW else "")


def _describe(
    trainer: Trainer, owner: str, parts: Mapping[str, float], whole: float, trace: Trace | None
) -> tuple[str, str, str]:
    """The owner's name, more about it, and the next step."""
    if owner == DATA:
        return "waiting for data from the iterators", "", _advice_on_data(trainer)
    if owner == UPDATE:
        return "the update", "", "On a GPU, only ProfileReport(links=True) can tell which part."
    if owner == CONVERTER:
        advice = "Move its work into the dataset, where MultiprocessIterator can do it in parallel."
        return "the converter", "", advice
    if owner == REST:
        return "the updater's own code", ", outside the links", "Profile its update with cProfile."
    if owner == OPTIMIZER:
        if parts[HOOKS] <= parts[OPTIMIZER]:
            return "the optimizer", "", "A larger batch needs fewer of its steps for an epoch."
        optimizers = internals.actual_optimizers(trainer.updater).values()
        names = dict.fromkeys(name for each in optimizers for name in internals.hooks_of(each))
        detail = f", and {parts[HOOKS] / whole:.0%} is in its hooks"
        return "the optimizer", detail, f"Look at the hooks: {', '.join(names)}."
    if owner == _MODEL:
        return _describe_model(parts, whole, trace)
    name = owner.partition("/")[2]
    return f"the extension {name}", "", _advice_on_extension(trainer, name)


def _describe_model(
    parts: Mapping[str, float], whole: float, trace: Trace | None
) -> tuple[str, str, str]:
    name = "the forward and backward passes"
    if trace is None:
        return name, ", with any code of the updater that leads up to backward", ""
    forward = _part_of(parts, FORWARD, trace.forward, trace)
    backward = _part_of(parts, BACKWARD, trace.backward, trace)
    if forward + backward >= _LINK * whole:
        direction = "forward" if forward >= backward else "backward"
        share = (forward + backward) / whole
        detail = f", and {share:.0%} is in {trace.link}, mostly its {direction}"
        return name, detail, "The tables on the page profile/links show which functions."
    if 2 * (trace.parts[FORWARD] + trace.parts[BACKWARD]) < parts[FORWARD] + parts[BACKWARD]:
        return name, "", "The traced updates were much quicker, so the slow place is not known."
    return name, ", spread over many links", ""


def _part_of(parts: Mapping[str, float], part: str, seconds: float, trace: Trace) -> float:
    """What `seconds` of a traced update stand for in the run. Tracing slows it, so it is capped."""
    return min(seconds, parts[part] * seconds / trace.parts[part]) if trace.parts[part] else 0.0


def _advice_on_data(trainer: Trainer) -> str:
    kinds, found = chainer.iterators, internals.iterators_of(trainer.updater)
    if any(isinstance(each, kinds.SerialIterator) for each in found):
        return "Use MultiprocessIterator in place of SerialIterator."
    if any(isinstance(each, kinds.MultithreadIterator) for each in found):
        return "Raise n_threads, or use MultiprocessIterator."
    if any(isinstance(each, kinds.MultiprocessIterator) for each in found):
        return "Raise n_processes, or make each example cheaper to load."
    return "Prepare the batches ahead of time, as MultiprocessIterator does."


def _advice_on_extension(trainer: Trainer, name: str) -> str:
    extension: Any = internals.extensions_of(trainer).get(name)
    if internals.writes_log_file(extension) and len(extension.log) >= _LONG_LOG:
        return "It writes its whole file again at each entry. Give it log_name=None."
    if getattr(extension, "default_name", None) == "TensorboardReport":
        return "Write reported values less often, with its argument triggers."
    return "Give it a rarer trigger."
