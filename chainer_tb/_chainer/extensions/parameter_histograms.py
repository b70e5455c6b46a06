"""Histograms of weights and gradients."""

from __future__ import annotations

from typing import Iterable

import chainer
from chainer.training import Trainer

from ..._base.arrays import skipped_update
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce
from ..._record.values import parameters
from ..compat import internals
from ..trainer import reporting
from ..trainer.triggers import Schedule, say_unfired
from .tensorboard_report import require_report


class ParameterHistograms(chainer.training.Extension):  # type: ignore[misc]
    """Reports the histograms and norms of parameters and their gradients.

    It runs each epoch, unless `trainer.extend` is given another trigger. The tags are the
    parameter's path with ``/data`` or ``/grad``. To those, ``/norm`` adds the L2 norm, and
    ``/non_finite`` the count of NaN and Inf when there are any. ``NAME/global/data/norm`` and
    ``NAME/global/grad/norm`` cover all of an optimizer's parameters. Gradients are read after the
    optimizer's hooks, and shown without any loss scale.

    Args:
        link: The link to look at. By default, the target of every optimizer.
        include: Names or glob patterns of the parameters to show, such as ``"*/W"``.
        gradients: Whether to show gradients too.
        norms: Whether to chart the norms.

    Example::

        trainer.extend(chainer_tb.ParameterHistograms(include="*/W"), trigger=(500, "iteration"))
    """

    def __init__(
        self,
        link: chainer.Link | None = None,
        *,
        include: str | Iterable[str] | None = None,
        gradients: bool = True,
        norms: bool = True,
    ) -> None:
        if link is not None and not isinstance(link, chainer.Link):
            raise TypeError(f"link must be a chainer.Link or None, not {type(link).__name__}.")
        self.trigger = Schedule((1, "epoch"))
        self._link = link
        self._selection = Selection(include, "include")
        self._gradients = gradients
        self._norms = norms
        self._warn = WarnOnce()
        #: Also true for a resumed run, which may have histograms from before.
        self._has_run = False

    def initialize(self, trainer: Trainer) -> None:
        require_report(trainer, self)
        roots = self._roots(trainer)
        paths = [name + path for name, link, _ in roots for path, _ in link.namedparams()]
        self._selection.warn_unmatched(paths, self._warn)
        self._has_run = trainer.updater.iteration > 0

    def finalize(self) -> None:
        trainer = internals.calling_trainer()
        if not self._has_run and trainer is not None and reporting.is_wanted(trainer):
            say_unfired("ParameterHistograms", internals.trigger_of(trainer, self))

    def __call__(self, trainer: Trainer) -> None:
        self._has_run = True
        if not reporting.is_wanted(trainer):
            return
        broken = []
        seen: set[int] = set()
        for name, link, was_skipped in self._roots(trainer):
            named = {name + path: parameter for path, parameter in link.namedparams()}
            unseen = (path for path in named if id(named[path]) not in seen)
            chosen = {path for path in unseen if path in self._selection}
            seen.update(map(id, named.values()))
            wanted = (each for each in named.items() if self._norms or each[0] in chosen)
            measured = parameters.measure(wanted, self._warn, self._gradients, was_skipped)
            shown = [each for each in measured if each.path in chosen]
            values = parameters.values_of(shown, self._norms)
            if self._norms:
                values.update(parameters.global_norms(name, measured))
            reporting.report(values)
            # An overflow that dynamic loss scaling has dealt with is no cause for alarm.
            harmful = (each.tag for each in shown if not (was_skipped and each.part == "grad"))
            broken += [tag for tag in harmful if f"{tag}/non_finite" in values]
        if broken:
            more = f" and {len(broken) - 20} more" if len(broken) > 20 else ""
            self._warn(
                "non-finite",
                f"At iteration {trainer.updater.iteration} there is NaN or Inf in "
                f"{', '.join(broken[:20])}{more}. The counts are charted under .../non_finite.",
            )

    def _roots(self, trainer: Trainer) -> list[tuple[str, chainer.Link, bool]]:
        """The name of each link to look at, the link, and whether its last update was skipped."""
        roots = []
        for name, optimizer in trainer.updater.get_all_optimizers().items():
            for path, link in optimizer.target.namedlinks():
                if link is (optimizer.target if self._link is None else self._link):
                    roots.append((name + path.rstrip("/"), link, skipped_update(optimizer)))
        if self._link is None:
            return roots
        return roots[:1] or [(self._link.name or type(self._link).__name__, self._link, False)]
