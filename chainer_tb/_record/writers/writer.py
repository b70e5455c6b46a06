"""The writer for a loop of the user's own."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Mapping, TypeVar

from ..._base.files import local_path
from ..._base.numbers import MAX_STEP, whole_step
from ..._base.script_end import Ending
from .. import snapshots
from ..dashboards.charts import ChartsArgument, check_charts
from ..dashboards.hparams import plain_hparams
from ..state import RunState
from .sharing import Share

if TYPE_CHECKING:
    import chainer

_Self = TypeVar("_Self")


class BaseWriter:
    """The flushing and closing that `Writer` and `SummaryWriter` share."""

    _share: Share

    def flush(self) -> None:
        """Makes what was written survive a power cut, and not only a kill. Closing does so too."""
        self._share.flush()

    def close(self) -> None:
        """Releases the folder. Writing again after this is a new start.

        Called while an exception is being handled, as in ``finally``, it marks the run as failed.
        """
        self._close(self._share.current_ending())

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._close(Ending(error))

    def _close(self, ending: Ending) -> None:
        self._share.close(ending)


class Writer(BaseWriter):
    """Writes a run for TensorBoard from your own loop, and keeps it exact through restarts.

    Making one changes nothing on disk. If a snapshot is loaded into it, the folder goes back to
    that moment. If not, it resumes by step: each write replaces what earlier starts wrote under
    its key from its step on. The writers that one process has on a folder share the run.

    Args:
        path: The run's folder.
        hparams: A dict, `argparse.Namespace` or dataclass for the HParams dashboard. Without it,
            the run keeps those that it has.
        charts: More charts for the Custom Scalars dashboard, as for `TensorboardReport`.
        enabled: Whether to write. Under ChainerMN, pass ``comm.rank == 0``.

    Example::

        with chainer_tb.Writer("result/tb", hparams=args) as writer:
            for step in range(start, stop):
                writer.write({"loss": loss, "input": chainer_tb.Image(x)}, step)
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        hparams: object = None,
        charts: ChartsArgument = None,
        enabled: bool = True,
    ) -> None:
        if enabled not in (True, False):
            raise TypeError(f"enabled must be True or False, not {enabled!r}.")
        folder = local_path(path, "path").resolve()
        plain = None if hparams is None else plain_hparams(hparams)
        self._share = Share(folder, "path", enabled, plain, check_charts(charts))

    def write(self, values: Mapping[str, Any], step: int) -> None:
        """Writes `values` at `step`. They have reached the operating system when this returns.

        Args:
            values: By key: numbers, 0-d arrays and Variables, values such as `Image`, and links,
                which give the histograms and norms of their parameters.
            step: A whole number from 0 up. Each key has its own axis, on which it should rise.
        """
        if not (type(values) is dict or isinstance(values, Mapping)):
            raise TypeError(f"values must be a dict from key to value, not {values!r:.60}.")
        whole = step if type(step) is int and 0 <= step <= MAX_STEP else whole_step(step)
        if whole is None:
            raise ValueError(f"step must be a whole number from 0 up, not {step!r:.60}.")
        self._share.write(values, whole)

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        """Saves or loads the run's state, for `save_npz`, `load_npz` or your own `serialize`."""
        if snapshots.is_saving(serializer):
            state = self._share.checkpoint()
            snapshots.save_state(serializer, {} if state is None else {"place": state.to_json()})
        else:
            saved = snapshots.load_state(serializer)
            if "place" in saved:
                self._share.recorder.restore(RunState.from_json(saved["place"]))
