"""Scripts with a loop of their own. Each notes what it knows to be true."""

import json

import numpy as np

from tests.support.events import scalars, values

#: `note` appends a point to the file `truth`.
PARTS = """
import copy, json, os, signal, sys
import chainer, chainer.functions as F, chainer.links as L, numpy as np
from chainer.serializers import load_npz, save_npz

np.random.seed(0)
X = np.random.rand(120, 6).astype("f")
T = (X[:, 0] > 0.5).astype("i")

def note(tag, step, value):
    with open("truth", "a") as file:
        print(json.dumps([tag, step, float(getattr(value, "array", value))]), file=file)

def make(rate=0.05):
    net = chainer.Sequential(L.Linear(6, 8), F.relu, L.Linear(8, 2))
    return net, chainer.optimizers.Adam(rate).setup(net)

def update(net, optimizer, step, name="train"):
    loss = F.softmax_cross_entropy(net(X[:80]), T[:80])
    note(name + "/loss", step, loss)
    net.cleargrads(), loss.backward(), optimizer.update()

def score(net, part=slice(80, 100)):
    return F.softmax_cross_entropy(net(X[part]), T[part])
"""


def truth_in(folder):
    """What was noted since the last call."""
    path = folder / "truth"
    lines = path.read_text().splitlines() if path.exists() else []
    path.write_text("")
    return [tuple(json.loads(line)) for line in lines]


def check(run, truth):
    """The run has these points and no others, apart from rates that were not noted."""
    expected = {tag: [(s, v) for name, s, v in truth if name == tag] for tag, _, _ in truth}
    found = scalars(run)
    found = {tag: found[tag] for tag in found if tag in expected or not tag.endswith("lr")}
    assert truth and sorted(found) == sorted(expected)
    for tag in found:
        assert [step for step, _ in found[tag]] == [step for step, _ in expected[tag]], tag
        assert np.allclose(found[tag], expected[tag], atol=1e-6, equal_nan=True), tag


def sources_page(run):
    return values(run, "chainer_tb/sources")[-1][1].tensor.string_val[0].decode()
