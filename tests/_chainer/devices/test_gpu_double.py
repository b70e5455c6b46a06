import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.children import ROOT, child_env
from tests.support.training import CHAINER, needs

HERE = Path(__file__).parent


@needs(CHAINER >= 7, "support for the version of CuPy that the stand-in follows")
@pytest.mark.slow
def test_the_gpu_paths_on_a_stand_in_for_cupy():
    """Chainer looks for CuPy when it is imported, so those tests need a process of their own."""
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "on_gpu_double.py"],
        cwd=ROOT,
        env=child_env(PYTHONPATH=os.pathsep.join([str(HERE / "gpu_double"), str(ROOT)])),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr
