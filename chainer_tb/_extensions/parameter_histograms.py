"""Histograms of weights and gradients."""

from __future__ import annotations

import math
from typing import Any, Iterable, Iterator

import chainer
from chainer.training import Trainer

from .._compat import internals
from .._selection import Selection
from .._trainer import reporting
from .._trainer.tracing import named_links
from .._trainer.triggers import Schedule
from .._values.histogram import Histogram
from .._warnings import WarnOnce
from .tensorboard_report import require_reports


class ParameterHistograms(chainer.training.Extension):  # type: ignore[misc]
    """Reports the histograms and norms of parameters and their gradients.

    It runs each epoch, unless `trainer.extend` is given another trigger. The tags are the
    parameter's path with ``/data`` or ``/grad``. To those, ``/norm`` adds the L2 norm of the
    finite values, and ``/non_finite`` the count of the others when there are any.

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

    def initialize(self, trainer: Trainer) -> None:
        require_reports(trainer, self)
        self._selection.warn_unmatched((path for path, _ in self._parameters(trainer)), self._warn)

    def __call__(self, trainer: Trainer) -> None:
        if not reporting.inboxes_of(trainer):
            return
        values: dict[str, Any] = {}
        broken = []
        for tag, array in self._arrays(trainer):
            histogram = values[tag] = Histogram(array)
            try:
                buckets = histogram._measure()
            except Exception:
                continue  # It fails again when it is written, and gets its warning there.
            if self._norms:
                values[f"{tag}/norm"] = math.sqrt(buckets.squares)
            if buckets.non_finite:
                values[f"{tag}/non_finite"] = buckets.non_finite
                broken.append(tag)
        reporting.report(values)
        if broken:
            more = f" and {len(broken) - 20} more" if len(broken) > 20 else ""
            self._warn(
                "non-finite",
                f"At iteration {trainer.updater.iteration} there is NaN or Inf in "
                f"{', '.join(broken[:20])}{more}. The counts are charted under .../non_finite.",
            )

    def _arrays(self, trainer: Trainer) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, parameter in self._parameters(trainer):
            if parameter.array is None or id(parameter) in seen or path not in self._selection:
                continue
            seen.add(id(parameter))
            yield f"{path}/data", parameter.array
            if self._gradients and internals.has_gradient(parameter):
                yield f"{path}/grad", parameter.grad

    def _parameters(self, trainer: Trainer) -> Iterator[tuple[str, chainer.Parameter]]:
        if self._link is None:
            optimizers = trainer.updater.get_all_optimizers()
            roots = [(name, optimizer.target) for name, optimizer in optimizers.items()]
        else:
            known = (name for name, link in named_links(trainer) if link is self._link)
            roots = [(next(known, self._link.name or type(self._link).__name__), self._link)]
        for name, root in roots:
            for path, parameter in root.namedparams():
                yield name + path, parameter
