"""Chainer training runs in TensorBoard, exact through crashes and resumes.

From Python 3.12, import this before `chainer`, which cannot be imported there by itself.
"""

from . import _compat  # noqa: F401 (It makes Chainer importable, so it comes first.)

# isort: split
from . import embedding, utils
from ._extensions.csv_report import CSVReport
from ._extensions.forward_log import ForwardLog
from ._extensions.model_graph import ModelGraph
from ._extensions.non_finite_report import NonFiniteReport
from ._extensions.observation_statistics import ObservationStatistics
from ._extensions.parameter_histograms import ParameterHistograms
from ._extensions.profile_report import ProfileReport
from ._extensions.tensorboard_report import TensorboardReport
from ._reading.ranking import compare
from ._reading.table import read
from ._server.server import launch
from ._tracing.scopes import NodeName, name_scope, within_name_scope
from ._trainer.reporting import report
from ._values.audio import Audio
from ._values.embedding import Embedding
from ._values.figure import Figure
from ._values.histogram import Histogram
from ._values.image import Image
from ._values.mesh import Mesh
from ._values.pr_curve import PRCurve
from ._values.text import Text
from ._values.video import Video
from ._warnings import ChainerTBWarning
from ._writers.global_writer import GlobalSummaryWriter
from ._writers.summary_writer import SummaryWriter
from ._writers.writer import Writer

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
