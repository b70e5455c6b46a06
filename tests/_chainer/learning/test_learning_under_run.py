"""`chainer-tb run --learning`, on the examples and on loops that have no Trainer."""

import re
import shlex
import shutil

import pytest

from tests._chainer.learning.test_learning import PAGE, page
from tests.support.children import ROOT, python
from tests.support.command import RUN, write_log
from tests.support.events import scalars, steps
from tests.support.loops import PARTS

#: Each fold has one fault, but the first.
FOLDS = """
class Net(chainer.Chain):
    def __init__(self, fault):
        super().__init__(out=L.Linear(8, 2))
        self.fault, self.hidden = fault, L.Linear(6, 8)
        if fault != "scope":
            del self.hidden
            self.add_link("hidden", L.Linear(6, 8))
    def __call__(self, x):
        y = self.out(F.dropout(F.tanh(self.hidden(x)), 0.1))
        return F.softmax(y) if self.fault == "softmax" else y

for fault in "none", "scope", "softmax", "clear", "rate", "mode", "labels":
    net = Net(fault)
    opt = chainer.optimizers.SGD(0.1 * (fault != "rate")).setup(net)
    net.cleargrads()
    for step in range(24):
        part = np.random.permutation(100)[:20]
        fault == "clear" or net.cleargrads()
        F.softmax_cross_entropy(net(X[part]), T[part] * (fault != "labels")).backward()
        opt.update()
        if step % 10 == 9:
            with chainer.using_config("train", fault == "mode"), chainer.no_backprop_mode():
                F.accuracy(net(X[100:]), T[100:])
"""
FOUND = ["init_scope", "Softmax", "cleargrads", "lr of main is 0", "Dropout", "labels"]


def warnings_of(folder, code, *flags):
    script = write_log(folder / "train.py", PARTS + code)
    said = python(*RUN, "--learning", *flags, script, cwd=folder).stderr
    return re.findall("ChainerTBWarning: (.*)", said)


def test_each_fold_of_a_loop_gets_its_own_finding_and_page(tmp_path):
    messages = warnings_of(tmp_path, FOLDS)
    assert len(messages) == len(FOUND), messages
    assert "No fault was found" in page(tmp_path / "result")
    for number, (word, message) in enumerate(zip(FOUND, messages), 2):
        assert word in message
        shutil.rmtree(tmp_path / "result" / "tb")
        (tmp_path / "result" / f"tb-{number}").rename(tmp_path / "result" / "tb")
        assert message.partition(". ")[0] in page(tmp_path / "result")
    flags = [word for each in messages for word in shlex.split(each.partition(" run ")[2][:-1])]
    assert warnings_of(tmp_path, FOLDS, *flags) == []


def test_a_loop_with_its_own_writer_is_checked_too(tmp_path):
    code = """
import chainer_tb
net, opt = make(0)
with chainer_tb.Writer("tb") as writer:
    for step in range(1, 21):
        opt.update(lambda: F.softmax_cross_entropy(F.softmax(net(X)), T))
        writer.write({"mine": 1}, step)
"""
    first, second = warnings_of(tmp_path, code)
    assert "Softmax" in first and "alpha of main is 0" in second and "Softmax" in page(tmp_path)
    assert list(scalars(tmp_path / "tb")) == ["mine"] and not (tmp_path / "result").exists()


def test_a_loop_that_never_updates(tmp_path):
    code = "net, opt = make()\nfor _ in range(5): net.cleargrads(), score(net).backward()"
    (message,) = warnings_of(tmp_path, code)
    assert "update()" in message


@pytest.mark.slow
@pytest.mark.parametrize("name", ["train_mnist.py", "train_vae.py"])
def test_an_example_gets_no_warning(out, name):
    done = python(*RUN, "--learning", ROOT / "examples" / name, "--out", out, "--epoch", 3)
    assert "Warning" not in done.stderr and "No fault was found" in page(out)


@pytest.mark.slow
def test_the_mnist_example_with_a_layer_outside_init_scope(out, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script, line = tmp_path / "examples" / "train_mnist.py", "self.l3 = L.Linear(units, 10)"
    script.write_text(script.read_text().replace(f"    {line}", line))
    done = python(*RUN, "--learning", script, "--out", out, "--epoch", 1)
    assert done.stderr.count("ChainerTBWarning") == 1 and "main/predictor/l3" in page(out)
    assert "reaches main/predictor/l3, which" in done.stderr and steps(out / "tb", PAGE)[1] < 100
