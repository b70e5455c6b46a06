"""Four kinds of real training, each with places where a test can plant a fault."""

import collections

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer.training import extensions

BATCH, EXAMPLES, BPTT = 4, 40, 3


class Middle(chainer.Link):
    def __init__(self, faults):
        super().__init__()
        self.faults = faults

    def __call__(self, h):
        return self.faults["link"](h)


class MLP(chainer.Chain):
    def __init__(self, faults, inputs=16, outputs=2):
        super().__init__()
        with self.init_scope():
            self.first, self.middle = L.Linear(inputs, 8), Middle(faults)
            self.last = L.Linear(8, outputs)

    def __call__(self, x):
        return self.last(self.middle(F.dropout(F.leaky_relu(self.first(x)), 0.1)))


class CNN(chainer.Chain):
    def __init__(self, faults):
        super().__init__()
        with self.init_scope():
            self.first, self.norm = L.Convolution2D(1, 2, 3), L.BatchNormalization(2)
            self.middle, self.last = Middle(faults), L.Linear(8, 2)

    def __call__(self, x):
        h = F.relu(self.norm(self.first(F.reshape(x, (-1, 1, 4, 4)))))
        return self.last(self.middle(F.reshape(h, (-1, 8))))


class RNN(chainer.Chain):
    def __init__(self, faults):
        super().__init__()
        with self.init_scope():
            self.first, self.lstm = L.Linear(16, 8), L.LSTM(8, 8)
            self.middle, self.last = Middle(faults), L.Linear(8, 2)

    def __call__(self, x):
        return self.last(self.middle(self.lstm(self.first(x))))


class Updater(chainer.training.StandardUpdater):
    def update_core(self):
        self.train()
        self.faults["after the update"](self.get_all_optimizers())

    def train(self):
        super().update_core()

    def batch(self):
        return self.converter(self.get_iterator("main").next(), self.device)


class TruncatedUpdater(Updater):
    def train(self):
        optimizer = self.get_optimizer("main")
        loss = sum(optimizer.target(*self.batch()) for _ in range(BPTT))
        optimizer.target.cleargrads()
        loss.backward()
        loss.unchain_backward()
        optimizer.update()


class GANUpdater(Updater):
    """The discriminator's optimizer is "main"."""

    def train(self):
        gen, dis = self.get_optimizer("gen"), self.get_optimizer("main")
        real, _ = self.batch()
        fake = gen.target(np.random.randn(BATCH, 3).astype(np.float32))
        y_real, y_fake = dis.target.predictor(real), dis.target.predictor(fake)
        loss = self.faults["loss"](F.mean(F.softplus(-y_real) + F.softplus(y_fake)))
        dis.update(lambda: loss)
        gen.update(lambda: F.mean(F.softplus(-dis.target.predictor(fake))))
        chainer.report({"main/loss": loss})


def no_faults():
    return collections.defaultdict(lambda: lambda given: given)


def examples():
    x = np.random.RandomState(0).randn(EXAMPLES, 16).astype(np.float32)
    return [(row, np.int32(row.sum() > 0)) for row in x]


def build(kind, out, *more, stop=14):
    """A trainer, and its faults: by place, a function that takes what passes there and returns it.

    The places are "example", "converter", "link", "loss" and "after the update".
    """
    np.random.seed(0)
    faults = no_faults()

    def converter(batch, device):
        x, t = chainer.dataset.concat_examples(batch, device)
        return faults["converter"](x), t

    net = {"cnn": CNN, "rnn": RNN}.get(kind, MLP)(faults)
    model = L.Classifier(net, lambda y, t: faults["loss"](F.softmax_cross_entropy(y, t)))
    optimizers = {"main": chainer.optimizers.MomentumSGD(0.01).setup(model)}
    if kind == "gan":
        optimizers["gen"] = chainer.optimizers.Adam().setup(MLP(no_faults(), 3, 16))
    data = chainer.datasets.TransformDataset(examples(), lambda each: faults["example"](each))
    updater = {"rnn": TruncatedUpdater, "gan": GANUpdater}.get(kind, Updater)(
        chainer.iterators.SerialIterator(data, BATCH), optimizers, converter
    )
    updater.faults = faults
    all_of_them = [extensions.LogReport(), *more]
    return chainer.training.Trainer(updater, (stop, "iteration"), str(out), all_of_them), faults


KINDS = ["mlp", "cnn", "rnn", "gan"]
