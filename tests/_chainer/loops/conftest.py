import json
import subprocess
import sys

import pytest

from tests.support.children import ROOT, child_env
from tests.support.command import RUN
from tests.support.loops import PARTS, truth_in


@pytest.fixture(scope="session")
def forker():
    words = [sys.executable, *RUN, "-W", "ignore::DeprecationWarning"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    script = str(ROOT / "tests" / "scripts" / "fork_each.py")
    with subprocess.Popen([*words, script], text=True, env=child_env(), **pipes) as process:
        yield process
        process.kill()


@pytest.fixture
def loop(forker, tmp_path):
    """Runs a script under `chainer-tb run` in `tmp_path`, and returns what it has noted."""

    def run(code, *arguments, fails=False, says=""):
        (tmp_path / "train.py").write_text(PARTS + code)
        print(json.dumps([str(tmp_path / "train.py"), *arguments]), file=forker.stdin, flush=True)
        status, said = int(forker.stdout.readline()), (tmp_path / "stderr").read_text()
        for claim in tmp_path.glob("**/.chainer_tb.launch.*"):  # Each stands for a launch.
            claim.unlink()
        assert bool(status) == fails and "no longer recorded" not in said, said
        assert says in said if says or fails else not said, said
        return truth_in(tmp_path)

    return run


@pytest.fixture
def tb(tmp_path):
    return tmp_path / "result" / "tb"
