"""Chainer training runs in TensorBoard, exact through crashes and resumes.

From Python 3.12, import this before `chainer`, which cannot be imported there by itself.
"""

from ._chainer import compat  # noqa: F401 (It makes Chainer importable, so it comes first.)

# isort: split
from . import embedding, utils
from ._base.warnings import ChainerTBWarning
from ._chainer.extensions.csv_report import CSVReport
from ._chainer.extensions.forward_log import ForwardLog
from ._chainer.extensions.model_graph import ModelGraph
from ._chainer.extensions.non_finite_report import NonFiniteReport
from ._chainer.extensions.observation_statistics import ObservationStatistics
from ._chainer.extensions.parameter_histograms import ParameterHistograms
from ._chainer.extensions.profile_report import ProfileReport
from ._chainer.extensions.tensorboard_report import TensorboardReport
from ._chainer.tracing.scopes import NodeName, name_scope, within_name_scope
from ._chainer.trainer.reporting import report
from ._record.values.audio import Audio
from ._record.values.embeddings import Embedding
from ._record.values.figure import Figure
from ._record.values.histogram import Histogram
from ._record.values.image import Image
from ._record.values.mesh import Mesh
from ._record.values.pr_curve import PRCurve
from ._record.values.text import Text
from ._record.values.video import Video
from ._record.writers.global_writer import GlobalSummaryWriter
from ._record.writers.summary_writer import SummaryWriter
from ._record.writers.writer import Writer
from ._view.reading.ranking import compare
from ._view.reading.read import read
from ._view.server.server import launch

__all__ = [
    "Audio",
    "CSVReport",
    "ChainerTBWarning",
    "Embedding",
    "Figure",
    "ForwardLog",
    "GlobalSummaryWriter",
    "Histogram",
    "Image",
    "Mesh",
    "ModelGraph",
    "NodeName",
    "NonFiniteReport",
    "ObservationStatistics",
    "PRCurve",
    "ParameterHistograms",
    "ProfileReport",
    "SummaryWriter",
    "TensorboardReport",
    "Text",
    "Video",
    "Writer",
    "compare",
    "embedding",
    "launch",
    "name_scope",
    "read",
    "report",
    "utils",
    "within_name_scope",
]
