"""Every use of a private Chainer name.

Chainer's development has ended, so these hold.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import inspect
import math
import sys
from typing import Any, Callable, Iterator, Sequence

import chainer
import numpy as np
from chainer.training import Trainer
from chainer.training.extensions import LogReport, PrintReport

#: The reporters, innermost last. From Chainer 7, each thread has its own.
reporter_stack: Callable[[], list[Any]] = getattr(
    chainer.reporter, "_get_reporters", lambda: chainer.reporter._reporters
)

_TRAINER_CODE = (Trainer.run.__code__, Trainer.serialize.__code__)
_EXTEND_CODE = inspect.unwrap(Trainer.extend).__code__


def observer_name(reporter: Any, observer: object) -> str | None:
    """The prefix that `reporter` gives to the values of `observer`."""
    name: str | None = reporter._observer_names.get(id(observer))
    return name


def extensions_of(trainer: Trainer) -> dict[str, Any]:
    return {name: entry.extension for name, entry in trainer._extensions.items()}


def names_in_order(trainer: Trainer) -> list[str]:
    """The names of its extensions, in the order in which it calls them."""
    return sorted(trainer._extensions, key=lambda name: -trainer._extensions[name].priority)


def entries_in_order(trainer: Trainer) -> list[Any]:
    """The trainer's record of each extension, in the order in which it calls them."""
    return [trainer._extensions[name] for name in names_in_order(trainer)]


def extending_trainer() -> Trainer | None:
    """The trainer whose `extend` called the caller, if one did."""
    frame = sys._getframe(2)
    return frame.f_locals["self"] if frame.f_code is _EXTEND_CODE else None


def writes_log_file(extension: Any) -> bool:
    return isinstance(extension, LogReport) and extension._log_name is not None


def wrap_trigger(trainer: Trainer, extension: object, wrap: Callable[[Any], Any]) -> None:
    """Replaces the trigger that `extension` was registered with."""
    for entry in trainer._extensions.values():
        if entry.extension is extension and not isinstance(entry.trigger, _Watched):
            entry.trigger = wrap(entry.trigger)


def trigger_of(trainer: Trainer, extension: object) -> object:
    """The trigger that `extension` was registered with. For a LogReport, its own."""
    if isinstance(extension, LogReport):
        return getattr(extension, "_trigger", None)
    given = (e.trigger for e in trainer._extensions.values() if e.extension is extension)
    return _without(next(given, None), lambda owner: True)


class _Watched:
    """Wraps a trigger: calls go through `around`, and other attributes are the trigger's."""

    def __init__(self, trigger: Any, owner: object, around: Callable[[Any, Trainer], Any]) -> None:
        self._chainer_tb_parts = trigger, owner, around

    def __call__(self, trainer: Trainer) -> Any:
        trigger, _, around = self._chainer_tb_parts
        return around(trigger, trainer)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_chainer_tb_parts", [None])[0], name)


def watch_trigger(trainer: Trainer, name: str, owner: object, around: Callable[..., Any]) -> None:
    """Calls `around(trigger, trainer)` for an extension's trigger, until `restore_triggers`.

    A running trainer looks up each trigger anew. The extension stays the user's own object.
    """
    entry = trainer._extensions[name]
    entry.trigger = _Watched(entry.trigger, owner, around)


def restore_triggers(trainer: Trainer, owner: object) -> None:
    for entry in trainer._extensions.values():
        entry.trigger = _without(entry.trigger, lambda each: each is owner)


def _without(trigger: Any, is_removed: Callable[[object], bool]) -> Any:
    if not isinstance(trigger, _Watched):
        return trigger
    inner, owner, around = trigger._chainer_tb_parts
    inner = _without(inner, is_removed)
    return inner if is_removed(owner) else _Watched(inner, owner, around)


def iterators_of(updater: chainer.training.Updater) -> list[Any]:
    """The main one first. An updater of the user's may keep more in attributes of its own."""
    named = getattr(updater, "_iterators", {})
    own = (each for each in vars(updater).values() if isinstance(each, chainer.dataset.Iterator))
    found = (
        [named[name] for name in sorted(named, key=lambda name: name != "main")]
        if isinstance(named, dict)
        else []
    )
    return list({id(each): each for each in (*found, *own)}.values())


def next_indices(iterator: Any) -> Callable[[int], Sequence[int] | None]:
    """Call it before a fetch. Given the batch's size, the result gives its dataset indices.

    Only Chainer's own iterators tell them, and before Chainer 6 only the serial one.
    """
    iterators = chainer.iterators
    known = [iterators.SerialIterator]
    if hasattr(iterator, "_state"):
        known += [iterators.MultiprocessIterator, iterators.MultithreadIterator]
    makers = {kind for kind in type(iterator).__mro__ if {"next", "__next__"} & {*vars(kind)}}
    if not makers.intersection(known) or makers - {*known, chainer.dataset.Iterator}:
        return lambda size: None

    def order() -> Any:
        found = iterator._state.order if hasattr(iterator, "_state") else iterator._order
        return range(len(iterator.dataset)) if found is None else found

    start = iterator.current_position
    # A new epoch may shuffle the order in place.
    head = copy.copy(order()[start : start + iterator.batch_size])

    def indices(size: int) -> Sequence[int] | None:
        rest = size - len(head)
        return [*head, *order()[:rest]] if 0 < rest < len(order()) else None if rest else head

    return indices


def actual_optimizers(updater: chainer.training.Updater) -> dict[str, Any]:
    """By name. ChainerMN's optimizers wrap those that do the work."""
    named = updater.get_all_optimizers().items()
    return {name: getattr(each, "actual_optimizer", each) for name, each in named}


def ends_with_optimizer(updater: chainer.training.Updater) -> bool:
    """Whether an update is known to leave the weights as its optimizer's last hooks did."""
    methods = [getattr(updater, name, None) for name in ("update", "update_core")]
    methods += [each.update for each in updater.get_all_optimizers().values()]
    return all(str(getattr(each, "__module__", "")).startswith("chainer.") for each in methods)


def hooks_of(optimizer: chainer.Optimizer) -> dict[str, Any]:
    """By name. From Chainer 7, a part of the optimizer holds them."""
    holder = getattr(optimizer, "_hookable", optimizer)
    before, after = (getattr(holder, f"_{when}_update_hooks", None) for when in ("pre", "post"))
    return {**(before or {}), **(after or {})}


def remove_extension(trainer: Trainer, extension: object) -> None:
    for name, entry in list(trainer._extensions.items()):
        if entry.extension is extension:
            del trainer._extensions[name]


def attributes_without(trainer: Trainer, extensions: Sequence[object]) -> dict[str, Any]:
    """What the trainer would hold without those extensions, and without our wraps of triggers."""
    entries = collections.OrderedDict()
    for name, entry in trainer._extensions.items():
        if not any(entry.extension is each for each in extensions):
            entries[name] = copy.copy(entry)
            entries[name].trigger = _without(entry.trigger, lambda owner: True)
    return {**vars(trainer), "_extensions": entries}


def log_reports_of(trainer: Trainer) -> list[LogReport]:
    """Those that the trainer calls and saves, itself or through a PrintReport."""
    extensions = extensions_of(trainer).values()
    found = (each._log_report if isinstance(each, PrintReport) else each for each in extensions)
    return [each for each in found if isinstance(each, LogReport)]


def replicas_of(updater: chainer.training.Updater) -> list[chainer.Link]:
    """The models of a ParallelUpdater."""
    models = getattr(updater, "_models", None)
    is_parallel = isinstance(updater, chainer.training.updaters.ParallelUpdater)
    return list(models.values()) if is_parallel and models else []


def keeps_key(log_report: Any, key: str) -> bool:
    """Whether `log_report` logs the observation called `key`."""
    keys = getattr(log_report, "_keys", None)
    return keys is None or key in keys


def is_summing(log_report: LogReport, key: str) -> bool:
    """Whether it has seen a value of `key` since its last entry."""
    return key in log_report._summary._summaries


def fix_mean(log_report: LogReport, key: str, value: float) -> None:
    """Makes its next entry hold `value`, whatever else it sees of `key`."""
    log_report._summary._summaries[key] = _FixedMean(value)


class _FixedMean(chainer.Summary):  # type: ignore[misc]
    def __init__(self, value: float) -> None:
        super().__init__()
        super().add(value)

    def add(self, *args: Any, **kwargs: Any) -> None:
        pass


@contextlib.contextmanager
def without_file(log_report: Any) -> Iterator[None]:
    """Keeps a LogReport from writing its file."""
    name, log_report._log_name = log_report._log_name, None
    try:
        yield
    finally:
        log_report._log_name = name


def priority_of(trainer: Trainer, extension: object) -> float:
    """Below all others, if the trainer does not know `extension`."""
    entries = trainer._extensions.values()
    return max((e.priority for e in entries if e.extension is extension), default=-math.inf)


def running_priority(trainer: Trainer) -> float:
    """The priority of the extension that the caller is part of.

    A signal handler is above all, since it can strike at any moment. Other code is below all.
    """
    frame = sys._getframe()
    while frame.f_back is not None:
        below, frame = frame, frame.f_back
        # Python hands a handler the frame that it interrupts, which may land in *args.
        code = below.f_code
        given = [below.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
        if code.co_flags & inspect.CO_VARARGS:
            rest = below.f_locals.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
            given += rest if isinstance(rest, tuple) else ()
        if any(each is frame for each in given):
            return math.inf
        if frame.f_code is _TRAINER_CODE[0] and frame.f_locals["self"] is trainer:
            return float(getattr(frame.f_locals.get("entry"), "priority", -math.inf))
    return -math.inf


def summarised_key() -> str | None:
    """If a DictSummary, as in LogReport and Evaluator, called the caller: the key it is reading."""
    frame = sys._getframe(2)
    is_adding = frame.f_code is chainer.DictSummary.add.__code__
    return str(frame.f_locals["k"]) if is_adding else None


def calling_trainer() -> Trainer | None:
    """The innermost trainer that is running, saving or loading on this thread."""
    frame = inspect.currentframe()
    while frame is not None and not any(frame.f_code is code for code in _TRAINER_CODE):
        frame = frame.f_back
    return frame and frame.f_locals["self"]


def shifts_of(trainer: Trainer) -> Iterator[tuple[str, str, Any]]:
    """For `ExponentialShift` and the like: the extension's name, its setting and its optimizer."""
    for name, each in extensions_of(trainer).items():
        if isinstance(getattr(each, "_attr", None), str) and hasattr(each, "_optimizer"):
            optimizer = each._optimizer or trainer.updater.get_all_optimizers().get("main")
            if hasattr(optimizer, "hyperparam"):
                yield name, each._attr, optimizer


def beneath_transforms(dataset: Any) -> Any:
    """The data set inside a `TransformDataset`. None if reading it could run the user's code."""
    kinds, inner = chainer.datasets, dataset
    while type(inner) is kinds.TransformDataset:
        inner = inner._dataset
    waiting = [inner]
    for each in waiting:
        if type(each) is kinds.SubDataset:
            waiting.append(each._dataset)
        elif type(each) is kinds.TupleDataset:
            waiting += each._datasets
        elif type(each) not in (list, np.ndarray):
            return None
    return None if inner is dataset else inner
