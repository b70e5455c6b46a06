"""Chainer training runs in TensorBoard, exact through crashes and resumes.

From Python 3.12, import this before `chainer`, which cannot be imported there by itself.
"""

import importlib
from typing import TYPE_CHECKING, Any, List

from ._base import chainer_import, process_hooks, script_end  # noqa: F401 (They install hooks.)
from ._base.version import __version__ as __version__

#: The module of each public name. It is imported when the name is first used.
_MODULES = {
    "ChainerTBWarning": "._base.warnings",
    "Audio": "._record.values.audio",
    "Embedding": "._record.values.embeddings",
    "Figure": "._record.values.figure",
    "Histogram": "._record.values.histogram",
    "Image": "._record.values.image",
    "Mesh": "._record.values.mesh",
    "PRCurve": "._record.values.pr_curve",
    "Text": "._record.values.text",
    "Video": "._record.values.video",
    "GlobalSummaryWriter": "._record.writers.global_writer",
    "SummaryWriter": "._record.writers.summary_writer",
    "Writer": "._record.writers.writer",
    "compare": "._view.reading.read",
    "read": "._view.reading.read",
    "launch": "._view.server.server",
    "CSVReport": "._chainer.extensions.csv_report",
    "ForwardLog": "._chainer.extensions.forward_log",
    "LearningReport": "._chainer.extensions.learning_report",
    "ModelGraph": "._chainer.extensions.model_graph",
    "NonFiniteReport": "._chainer.extensions.non_finite_report",
    "ObservationStatistics": "._chainer.extensions.observation_statistics",
    "ParameterHistograms": "._chainer.extensions.parameter_histograms",
    "ProfileReport": "._chainer.extensions.profile_report",
    "TensorboardReport": "._chainer.extensions.tensorboard_report",
    "NodeName": "._chainer.tracing.scopes",
    "name_scope": "._chainer.tracing.scopes",
    "within_name_scope": "._chainer.tracing.scopes",
    "report": "._chainer.trainer.reporting",
    "embedding": ".embedding",
    "utils": ".utils",
}


def _usable_names() -> List[str]:
    """The names for `help` and ``import *``. Without Chainer, those that need it are left out."""
    try:
        importlib.import_module("._chainer", __name__)
    except ImportError:
        return [name for name, module in _MODULES.items() if not module.startswith("._chainer")]
    return list(_MODULES)


def __dir__() -> List[str]:
    return [*(name for name in globals() if name.startswith("__")), *_usable_names()]


if TYPE_CHECKING:
    from . import embedding as embedding
    from . import utils as utils
    from ._base.warnings import ChainerTBWarning as ChainerTBWarning
    from ._chainer.extensions.csv_report import CSVReport as CSVReport
    from ._chainer.extensions.forward_log import ForwardLog as ForwardLog
    from ._chainer.extensions.learning_report import LearningReport as LearningReport
    from ._chainer.extensions.model_graph import ModelGraph as ModelGraph
    from ._chainer.extensions.non_finite_report import NonFiniteReport as NonFiniteReport
    from ._chainer.extensions.observation_statistics import (
        ObservationStatistics as ObservationStatistics,
    )
    from ._chainer.extensions.parameter_histograms import ParameterHistograms as ParameterHistograms
    from ._chainer.extensions.profile_report import ProfileReport as ProfileReport
    from ._chainer.extensions.tensorboard_report import TensorboardReport as TensorboardReport
    from ._chainer.tracing.scopes import NodeName as NodeName
    from ._chainer.tracing.scopes import name_scope as name_scope
    from ._chainer.tracing.scopes import within_name_scope as within_name_scope
    from ._chainer.trainer.reporting import report as report
    from ._record.values.audio import Audio as Audio
    from ._record.values.embeddings import Embedding as Embedding
    from ._record.values.figure import Figure as Figure
    from ._record.values.histogram import Histogram as Histogram
    from ._record.values.image import Image as Image
    from ._record.values.mesh import Mesh as Mesh
    from ._record.values.pr_curve import PRCurve as PRCurve
    from ._record.values.text import Text as Text
    from ._record.values.video import Video as Video
    from ._record.writers.global_writer import GlobalSummaryWriter as GlobalSummaryWriter
    from ._record.writers.summary_writer import SummaryWriter as SummaryWriter
    from ._record.writers.writer import Writer as Writer
    from ._view.reading.read import compare as compare
    from ._view.reading.read import read as read
    from ._view.server.server import launch as launch
else:

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return _usable_names()
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(_MODULES[name], __name__)
        globals()[name] = module if _MODULES[name] == f".{name}" else getattr(module, name)
        return globals()[name]
