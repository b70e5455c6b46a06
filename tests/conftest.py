import os
import signal
import sys
import time

import chainer_tb  # noqa: F401 (From Python 3.12, this has to come before chainer.)

import hypothesis
import pytest
import tensorboardX.proto.plugin_mesh_pb2

if tensorboardX.__version__ == "1.8":
    # It takes the name of TensorBoard's mesh proto, so both cannot be loaded in one process.
    import tensorboard.plugins.mesh

    tensorboard.plugins.mesh.plugin_data_pb2 = tensorboardX.proto.plugin_mesh_pb2
    sys.modules["tensorboard.plugins.mesh.plugin_data_pb2"] = tensorboardX.proto.plugin_mesh_pb2

os.environ["NO_GCE_CHECK"] = "true"
os.environ["MPLBACKEND"] = "agg"
os.environ.pop("CHAINER_TB_NOTIFY", None)  # No test may message a developer's chat room.

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True)
def _no_secrets_of_other_tests(monkeypatch):
    monkeypatch.setattr("chainer_tb._base.masking._known", set())
    monkeypatch.setattr("chainer_tb._base.masking._surroundings", None)


@pytest.fixture(autouse=True, scope="session")
def _a_key_of_its_own(tmp_path_factory):
    """The boards' tokens come from a key that is otherwise kept in the developer's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "result"


@pytest.fixture(params=["rust", "python"], scope="module")
def loader(request):
    return request.param


@pytest.fixture
def delay(monkeypatch):
    """A function that makes 100 s pass at once, beside which all real work is nothing."""
    real, passed = time.perf_counter, []
    monkeypatch.setattr(time, "perf_counter", lambda: real() + 100 * len(passed))
    return lambda: passed.append(1)


def pytest_sessionstart():
    """A shell makes a background job ignore Ctrl-C, and the tests' children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
