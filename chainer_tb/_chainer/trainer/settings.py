"""The hyperparameters of a trainer's run: the user's, or those that the trainer knows."""

from __future__ import annotations

import math
from typing import Any, Mapping

import numpy as np
from chainer.training import Trainer

from ..._base.arrays import raw_array_of
from ..._base.warnings import WarnOnce
from ..._record.dashboards.hparams import RECORDED, plain_hparams
from ..compat import internals

PARAMETERS = "parameters"
#: These attributes of a hook tell Chainer how to call it, and are no settings.
_HOOK_PROTOCOL = ("name", "timing", "call_for_each_param")


class Settings:
    """Records what the trainer knows at the run's first start, and keeps it in snapshots.

    Args:
        given: Plain hyperparameters.
        records: Whether to add the trainer's own.

    Attributes:
        recorded: None until a trainer has been seen, or a snapshot that has them is loaded.
    """

    def __init__(self, given: dict[str, Any], records: bool) -> None:
        self.recorded: dict[str, Any] | None = None
        self._given = given
        self._records = records
        #: What this script set up, while `recorded` is a snapshot's.
        self._own: dict[str, Any] | None = None

    @property
    def is_complete(self) -> bool:
        """False while the parameters are uncounted, as ``L.Linear(None, n)`` is until it runs."""
        return not self._records or self.recorded is None or PARAMETERS in self.recorded

    def hparams(self) -> dict[str, Any]:
        return {**self._given, RECORDED: self.recorded} if self._records else self._given

    def load(self, saved: dict[str, Any] | None, trainer: Trainer | None) -> None:
        """Takes those of a snapshot, if it has any. `trainer` is the one that loads it."""
        if trainer is not None:
            self.record(trainer)  # Now, since a schedule moves the optimizer on at `initialize`.
        if saved:
            self._own, self.recorded = self._own or self.recorded, saved

    def begin_new_run(self) -> None:
        """The snapshot is another run's, as in fine-tuning, so this start is the first."""
        self.recorded = self._own or self.recorded

    def forget(self) -> None:
        self.recorded = self._own = None

    def record(self, trainer: Trainer, has_updated: bool = False) -> None:
        """Adds what is not recorded yet. Unused links stay uninitialised after an update."""
        if not self._records or (self.recorded is not None and self.is_complete):
            return
        try:
            optimizers = trainer.updater.get_all_optimizers()
            if self.recorded is None:
                self.recorded = plain_hparams(_describe(trainer, optimizers))
            sizes = parameter_sizes(optimizers)
            if has_updated or None not in sizes:
                self.recorded[PARAMETERS] = sum(filter(None, sizes))
        except Exception as error:  # An updater or an optimizer of the user's can be anything.
            self.recorded = {**(self.recorded or {}), PARAMETERS: None}
            WarnOnce()("settings", f"The trainer's settings are not all recorded: {error!r}.")


def _describe(trainer: Trainer, optimizers: Mapping[str, Any]) -> dict[str, Any]:
    iterator = next(iter(internals.iterators_of(trainer.updater)), None)
    batch_size = _plain({"batch_size": getattr(iterator, "batch_size", None)})
    return {**batch_size, **describe_optimizers(optimizers)}


def parameter_sizes(optimizers: Mapping[str, Any]) -> list[int | None]:
    """Each parameter counts once. The size of an uninitialised one is None."""
    found = {id(p): p for each in optimizers.values() for p in each.target.params()}
    return [None if a is None else int(a.size) for a in map(raw_array_of, found.values())]


def describe_optimizers(optimizers: Mapping[str, Any]) -> dict[str, Any]:
    described = {}
    for name, given in optimizers.items():
        optimizer = getattr(given, "actual_optimizer", given)  # ChainerMN wraps it.
        hyperparam, hooks = getattr(optimizer, "hyperparam", None), internals.hooks_of(optimizer)
        described[name] = {
            "optimizer": type(optimizer).__name__,
            **_plain({} if hyperparam is None else hyperparam.get_dict()),
            **({"hooks": ", ".join(hooks)} if hooks else {}),
        }
        for hook_name, hook in hooks.items():
            attributes = getattr(hook, "__dict__", {}).items()
            own = _plain({key: value for key, value in attributes if key not in _HOOK_PROTOCOL})
            described[name].update({hook_name: own} if own else {})
    return described


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """The public values that are a text or a finite number. An array may be large, or on a GPU."""
    return {
        key: value
        for key, value in values.items()
        if not key.startswith("_")
        and isinstance(value, (str, int, float, np.integer, np.floating, np.bool_))
        and (isinstance(value, str) or math.isfinite(value))
    }
