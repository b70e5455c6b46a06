import os

import chainer_tb  # noqa: F401 (From Python 3.12, this has to come before chainer.)

import hypothesis
import pytest

os.environ["NO_GCE_CHECK"] = "true"
os.environ["MPLBACKEND"] = "agg"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "result"


@pytest.fixture(params=["rust", "python"], scope="module")
def loader(request):
    return request.param
