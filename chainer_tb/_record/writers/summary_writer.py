"""The methods that scripts written for tensorboardX or tb_chainer call."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import time
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence, TypeVar, cast

from ..._base.files import local_path, new_folder, numbered
from ..._base.numbers import MAX_STEP
from ..._base.script_end import Ending
from ..._base.warnings import WarnOnce
from ..dashboards.hparams import plain_hparams
from ..tfevents.contents import GRAPH_KEY
from ..values.audio import Audio
from ..values.base import Values
from ..values.figure import Figure
from ..values.pr_curve import PRCurve
from ..values.render import skip
from ..values.text import Text
from . import foreign
from .scalar_groups import ScalarGroups
from .sharing import Share, share_or_own_run
from .trials import Trials
from .writer import BaseWriter

_Method = TypeVar("_Method", bound=Callable[..., None])


def _models() -> Any:
    """Three methods take a Chainer model. They alone need Chainer, and only once called."""
    from ..._chainer.tracing import models

    return models


def _default_folder(comment: str, will_write: bool) -> Path:
    """tensorboardX's name, with a number if another writer has taken it in the same second."""
    name = f"runs/{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
    return new_folder(numbered(name)) if will_write else Path(name)


def _also_called(alias: str, name: str) -> Callable[[_Method], _Method]:
    """Accepts tb_chainer's name for an argument."""

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def renaming(*args: Any, **kwargs: Any) -> None:
            if alias in kwargs and (alias != "model" or len(args) > 1):
                kwargs[name] = kwargs.pop(alias)
            method(*args, **kwargs)

        return cast(_Method, renaming)

    return decorate


class SummaryWriter(BaseWriter):
    """Stands in for the writer of tensorboardX or tb_chainer, and resumes by step like `Writer`.

    The methods have tensorboardX's arguments, and also take Variables and CuPy arrays. A
    `global_step` of None is the tag's next step. Writers on one folder in one process share it.

    Args:
        logdir, log_dir: The run's folder. By default ``runs/DATE_HOST``, followed by `comment`.
        purge_step: Sets aside the points of earlier starts from this step on, for every tag.
        write_to_disk: False turns it off.
        max_queue, flush_secs, filename_suffix, comet_config, graph, kwargs: Needless, and ignored.

    Example::

        from chainer_tb import SummaryWriter

        writer = SummaryWriter("result/tb")
        writer.add_scalar("train/loss", loss, step)
    """

    def __init__(
        self, logdir: str | os.PathLike[str] | None = None, comment: str = "",
        purge_step: int | None = None, max_queue: int = 10, flush_secs: int = 120,
        filename_suffix: str = "", write_to_disk: bool = True,
        log_dir: str | os.PathLike[str] | None = None, comet_config: object = None, *,
        graph: object = None, **kwargs: object,
    ) -> None:  # fmt: skip
        purge_from = None if purge_step is None else foreign.number(purge_step)
        if purge_step is not None and not (purge_from is not None and purge_from <= MAX_STEP):
            raise ValueError(f"purge_step must be a whole number, not {purge_step!r}.")
        self._enabled = bool(write_to_disk)
        given = logdir or log_dir or _default_folder(comment, self._enabled)
        folder = local_path(given, "logdir").resolve()
        self.logdir = self.log_dir = os.fspath(given)
        self._trials = Trials(share_or_own_run(folder, "logdir", self._enabled))
        self._warn = WarnOnce()
        self._groups = ScalarGroups(self.logdir)
        self._default_step: Any = None
        self._default_time: float | None = None
        if self._enabled:
            folder.mkdir(parents=True, exist_ok=True)  # Scripts save their own files there.
            if purge_from is not None:
                self._trials.current().purge(int(max(0, purge_from)))

    @property
    def _share(self) -> Share:  # type: ignore[override]
        return self._trials.share

    @_also_called("name", "tag")
    def add_scalar(
        self, tag: str, scalar_value: Any, global_step: Any = None, walltime: float | None = None,
        display_name: str = "", summary_description: str = "",
    ) -> None:  # fmt: skip
        self._add({tag: foreign.scalar(scalar_value)}, global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: Any = None,
        walltime: float | None = None,
    ) -> None:  # fmt: skip
        """Writes ``main_tag/key`` in this run, and overlays them in Custom Scalars."""
        values = {f"{main_tag}/{k}": foreign.scalar(v) for k, v in tag_scalar_dict.items()}
        chart = self._groups.add(main_tag, list(self._add(values, global_step, walltime)))
        if chart:
            self._trials.add_charts(chart)

    @_also_called("name", "tag")
    def add_histogram(
        self, tag: str, values: Any, global_step: Any = None, bins: Any = "tensorflow",
        walltime: float | None = None, max_bins: int | None = None,
    ) -> None:  # fmt: skip
        self._add({tag: lambda: foreign.histogram(values, bins)}, global_step, walltime)

    def add_histogram_raw(
        self, tag: str, min: float, max: float, num: int, sum: float, sum_squares: float,
        bucket_limits: Any, bucket_counts: Any, global_step: Any = None,
        walltime: float | None = None,
    ) -> None:  # fmt: skip
        value = foreign.RawHistogram(bucket_limits, bucket_counts, min, max, sum, sum_squares)
        self._add({tag: value}, global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: Any = None, walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:  # fmt: skip
        """A batch needs no other `dataformats`."""
        self._add({tag: lambda: foreign.image(img_tensor, dataformats)}, global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: Any = None, walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:  # fmt: skip
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self, tag: str, img_tensor: Any, box_tensor: Any, global_step: Any = None,
        walltime: float | None = None, dataformats: str = "CHW", labels: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        """Boxes are ``(x_min, y_min, x_max, y_max)``, unlike those of `Image`."""
        image = functools.partial(foreign.image, img_tensor, dataformats, box_tensor, labels)
        self._add({tag: image}, global_step, walltime)

    def add_figure(
        self, tag: str, figure: Any, global_step: Any = None, close: bool = True,
        walltime: float | None = None,
    ) -> None:  # fmt: skip
        self._add({tag: Figure(figure, close=close)}, global_step, walltime)

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: Any = None, fps: float = 4,
        walltime: float | None = None, dataformats: str = "NTCHW",
    ) -> None:  # fmt: skip
        self._add({tag: lambda: foreign.video(vid_tensor, fps, dataformats)}, global_step, walltime)

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: Any = None, sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:  # fmt: skip
        self._add({tag: Audio(snd_tensor, sample_rate)}, global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """The text is Markdown, as in tensorboardX."""
        self._add({tag: Text(text_string, markdown=True)}, global_step, walltime)

    def add_embedding(
        self, mat: Any, metadata: Any = None, label_img: Any = None, global_step: Any = None,
        tag: str = "default", metadata_header: Sequence[str] | None = None,
    ) -> None:  # fmt: skip
        embedding = functools.partial(foreign.embedding, mat, metadata, label_img, metadata_header)
        self._add({tag: embedding}, global_step)

    def add_pr_curve(
        self, tag: str, labels: Any, predictions: Any, global_step: Any = None,
        num_thresholds: int = 127, weights: Any = None, walltime: float | None = None,
    ) -> None:  # fmt: skip
        curve = foreign.WeightedPRCurve(labels, predictions, num_thresholds, weights)
        self._add({tag: curve}, global_step, walltime)

    def add_pr_curve_raw(
        self, tag: str, true_positive_counts: Any, false_positive_counts: Any,
        true_negative_counts: Any, false_negative_counts: Any, precision: Any, recall: Any,
        global_step: Any = None, num_thresholds: int = 127, weights: Any = None,
        walltime: float | None = None,
    ) -> None:  # fmt: skip
        """Precision and recall follow from the counts."""
        curve = PRCurve(
            tp=true_positive_counts,
            fp=false_positive_counts,
            tn=true_negative_counts,
            fn=false_negative_counts,
        )
        self._add({tag: curve}, global_step, walltime)

    def add_mesh(
        self, tag: str, vertices: Any, colors: Any = None, faces: Any = None,
        config_dict: Mapping[str, Any] | None = None, global_step: Any = None,
        walltime: float | None = None,
    ) -> None:  # fmt: skip
        mesh = functools.partial(foreign.mesh, vertices, faces, colors, config_dict)
        self._add({tag: mesh}, global_step, walltime)

    @_also_called("last_var", "model")
    @_also_called("model", "input_to_model")
    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:  # fmt: skip
        """Shows a graph. It replaces the run's earlier one.

        ``add_graph(model, x)`` runs a link once, in test mode. ``add_graph([loss])`` walks back
        from Variables, and ``add_graph([loss], model)`` also gets the names of the links.
        """
        self._add({GRAPH_KEY: lambda: _models().graph_of(model, input_to_model)}, 0)

    def add_all_parameter_histograms(
        self, last_var: Any, global_step: Any = None, pattern: str = ".*", model: Any = None
    ) -> None:
        """Writes a histogram of each parameter whose name starts with a match of `pattern`.

        `last_var` is a link, or Variables to walk back from. With those, `model` gives the names.
        """
        if self._enabled:
            self._add(_models().histograms_of(last_var, model, pattern, self._warn), global_step)

    def add_all_variable_images(
        self, last_var: Any, exclude_params: bool = True, global_step: Any = None,
        pattern: str = ".*",
    ) -> None:  # fmt: skip
        """Shows the arrays behind some Variables. A `name_scope` keeps those made inside it."""
        if self._enabled:
            pictures = _models().pictures_of(last_var, not exclude_params, pattern, self._warn)
            self._add(pictures, global_step)

    def add_hparams(
        self, hparam_dict: Mapping[str, Any], metric_dict: Mapping[str, Any],
        name: str | None = None, global_step: Any = None,
    ) -> None:  # fmt: skip
        """Gives the current trial its settings. A later trial is a run inside this one."""
        if not self._enabled:
            return
        hparams, metrics = {}, {key: foreign.scalar(v) for key, v in metric_dict.items()}
        try:
            hparams = plain_hparams(hparam_dict)
        except ValueError as error:
            self._warn("hparams", f"The hyperparameters of add_hparams are skipped: {error}")
        step = self._default_step if global_step is None else global_step
        whole = foreign.step(step)
        if whole is None and step is not None:
            self._skip_for_step(metrics, step)
            metrics = {}
        self._trials.add_hparams(name, hparams, metrics, whole, self._default_time)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """`layout` is ``{category: {title: ["Multiline" or "Margin", tags]}}``."""
        if self._enabled:
            self._trials.add_charts(foreign.custom_charts(layout))

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def export_scalars_to_json(self, path: str | os.PathLike[str]) -> None:
        """Saves the points that `add_scalars` got since the last call, as tensorboardX does."""
        self.flush()
        self._groups.export(Path(path), self._trials.folders)

    @contextlib.contextmanager
    def use_metadata(
        self, *, global_step: Any = None, walltime: float | None = None
    ) -> Iterator[SummaryWriter]:
        """Gives a step and a time to the calls inside that have none."""
        before = self._default_step, self._default_time
        self._default_step, self._default_time = global_step, walltime
        try:
            yield self
        finally:
            self._default_step, self._default_time = before

    def _close(self, ending: Ending) -> None:
        self._trials.close(ending)

    def _add(self, values: Mapping[str, Any], step: Any, walltime: float | None = None) -> Values:
        """Returns what was written."""
        if not self._enabled:
            return {}
        step = self._default_step if step is None else step
        walltime = self._default_time if walltime is None else walltime
        whole = step if type(step) is int and 0 <= step <= MAX_STEP else foreign.step(step)
        if whole is not None:
            return self._trials.write(values, whole, walltime)
        if step is not None:
            self._skip_for_step(values, step)
            return {}
        written: Values = {}
        for key in values:  # Each key has its own next step.
            written.update(self._trials.write({key: values[key]}, None, walltime))
        return written

    def _skip_for_step(self, keys: Iterable[str], step: object) -> None:
        cause = f"its global_step is {step!r:.60}, and a step is a number from 0 up"
        for key in keys:
            skip(key, cause, self._warn)
