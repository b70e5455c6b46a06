"""Input past a limit is refused from its size, in a process with little memory and time."""

import pytest

from tests.support.children import python

CODE = """
import resource, sys, warnings
import chainer_tb, matplotlib.figure, numpy as np, psutil
from chainer_tb import *

def huge(*shape):
    return np.broadcast_to(np.float32(0), shape)

def cycle():
    inner = {}
    inner["parent"] = given = {"model": [inner]}
    return given

def nested(depth, width):
    given = 0
    for _ in range(depth):
        given = [given] * width
    return {"a": given}

cases = eval(sys.argv[2])
process = psutil.Process()
resource.setrlimit(resource.RLIMIT_AS, (process.memory_info().vms + (150 << 20), -1))
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(process.cpu_times()[:2])) + 10, -1))
warnings.simplefilter("error")
for case in cases:
    try:
        with Writer(sys.argv[1], hparams=case if isinstance(case, dict) else None) as writer:
            writer.write({"key": case}, 1)
    except (ChainerTBWarning, ValueError) as error:
        print(error)
"""
VALUES = {
    'Text("a line\\n" * 7_000_000)': "2,500,000",
    "Embedding(huge(50_000, 512))": "20,000,000",
    'Embedding(huge(1000, 2), ["a" * 10**6] * 1000)': "20,000,000",
    "Embedding(huge(9000, 2), images=huge(9000, 3, 224, 224))": "268,435,456",
    "Image(huge(10_000, 10_000))": "67,108,864",
    "Image([huge(3, 1000, 1000)] * 99)": "67,108,864",
    "Image([huge(9000, 1), huge(1, 9000)])": "67,108,864",
    "Video(huge(1000, 1, 300, 300))": "67,108,864",
    "Figure(matplotlib.figure.Figure((100, 100), dpi=100))": "67,108,864",
    "Audio(huge(10**9))": "33,554,432",
    "Mesh(huge(10**8, 3))": "625,000",
    "Histogram(counts=huge(10**8), edges=huge(10**8 + 1))": "156,250",
    "PRCurve([0, 1], [0, 1], thresholds=10**9)": "104,166",
}
HPARAMS = {
    '{"mean": huge(10**4, 10**4)}': "hparams.mean takes hparams past their limit of 100,000 values",
    '{"vocabulary": "a" * 10**7}': "1,000,000 characters",
    "nested(60, 2)": "100,000 values",
    "nested(5000, 1)": "deeper than the limit of 100",
    "cycle()": "hparams.model.parent is hparams again",
}


@pytest.mark.slow
@pytest.mark.parametrize("cases", [VALUES, HPARAMS], ids=["values", "hparams"])
def test_each_refusal_names_its_limit(out, cases):
    lines = python("-c", CODE, out, f"[{', '.join(cases)}]").stdout.splitlines()
    assert len(lines) == len(cases)
    for line, (case, limit) in zip(lines, cases.items()):
        assert limit in line, case
