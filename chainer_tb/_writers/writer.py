"""The writer for a loop of the user's own."""

from __future__ import annotations

import os
from typing import Any, Mapping

import chainer

from .._dashboards.charts import ChartsArgument, check_charts
from .._dashboards.hparams import plain_hparams
from .._files import local_path
from .._numbers import whole_step
from .._recording import snapshots
from .._recording.recorder import Recorder
from .._recording.run import check_folder
from .._recording.state import RunState
from .._recording.step_policy import StepPolicy
from .._warnings import WarnOnce, sparing


class Writer:
    """Writes a run for TensorBoard from your own loop, and keeps it exact through restarts.

    Making one changes nothing on disk. If a snapshot is loaded into it, the folder goes back to
    that moment. If not, it resumes by step: a write that meets an earlier start's point of its
    key, at its step or later, takes the run back to just before that point.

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
        folder, warn = local_path(path, "path").absolute(), WarnOnce()
        self._recorder = Recorder(folder, StepPolicy(warn), warn, enabled)
        plain = None if hparams is None else plain_hparams(hparams)
        self._recorder.configure(plain, check_charts(charts))
        if enabled:
            check_folder(folder, "path")

    def write(self, values: Mapping[str, Any], step: int) -> None:
        """Writes `values` at `step`. They have reached the operating system when this returns.

        Args:
            values: By key: numbers, 0-d arrays and Variables, values such as `Image`, and links,
                which give the histograms and norms of their parameters.
            step: A whole number from 0 up. Each key has its own axis, on which it should rise.
        """
        if not (type(values) is dict or isinstance(values, Mapping)):
            raise TypeError(f"values must be a dict from key to value, not {values!r:.60}.")
        whole = whole_step(step)
        if whole is None:
            raise ValueError(f"step must be a whole number from 0 up, not {step!r:.60}.")
        self._recorder.write(values, whole)

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        """Saves or loads the run's place, for `save_npz`, `load_npz` or your own `serialize`."""
        if snapshots.is_saving(serializer):
            state = self._recorder.checkpoint()
            snapshots.save_state(serializer, {} if state is None else {"place": state.to_json()})
        else:
            saved = snapshots.load_state(serializer)
            if "place" in saved:
                self._recorder.restore(RunState.from_json(saved["place"]))

    def flush(self) -> None:
        """Makes what was written survive a power cut, too. Saving and closing do the same."""
        self._recorder.flush()

    def close(self) -> None:
        """Lets go of the folder. Writing again after this is a new start."""
        self._recorder.close(None)

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with sparing(error):
            self._recorder.close(error)
