"""Small models, made-up data and a trainer, from which the faulty and the sound runs are built."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer import optimizers, training
from chainer.datasets import TupleDataset
from chainer.training import extensions

EVERY = 20, "iteration"


def pictures(count=480, seed=0, classes=4):
    """Noise, with a bright row that gives the class."""
    random = np.random.RandomState(seed)
    labels = random.randint(classes, size=count).astype(np.int32)
    images = random.rand(count, 1, 6, 6).astype(np.float32)
    images[np.arange(count), 0, labels % 6] += 1
    return images, labels


def sentences(count=480, seed=0):
    words = np.random.RandomState(seed).randint(40, size=(count, 3)).astype(np.int32)
    return words, words[:, 0] % 4


class Model(chainer.Chain):
    def __init__(self, function, **children):
        super().__init__(**children)
        self.function = function

    def __call__(self, *inputs):
        return self.function(self, *inputs)


def convolve(net, x):
    return net.out(F.relu(net.second(F.relu(net.first(x)))))


def cnn(function=convolve, **children):
    usual = {"first": L.Convolution2D(1, 6, 3), "second": L.Convolution2D(6, 8, 3)}
    children = {**usual, "out": L.Linear(32, 4), **children}
    return Model(function, **{name: each for name, each in children.items() if each is not None})


def normalised():
    def function(net, x):
        return net.out(F.dropout(F.relu(net.second(F.relu(net.norm(net.first(x)))))))

    return cnn(function, norm=L.BatchNormalization(6))


def read(net, words):
    net.cell.reset_state()
    return net.out([net.cell(net.embed(column)) for column in words.T][-1])


def rnn(function=read, **children):
    children = {"embed": L.EmbedID(40, 6), "cell": L.LSTM(6, 8), "out": L.Linear(8, 4), **children}
    return Model(function, **{name: each for name, each in children.items() if each is not None})


def trained(link):
    """As if it were loaded from a file."""
    for parameter in link.params():
        parameter.array += np.random.randn(*parameter.shape).astype(np.float32) * 0.1
    return link


def build(out, net, *more, data=None, held_out=None, optimizer=None, update=None, **options):
    """`update` takes the model, its optimizers and a batch. 30 iterations are an epoch."""
    model = net if options.get("has_loss") else L.Classifier(net)
    named = options.get("named") or {"main": (optimizer or optimizers.Adam(0.01)).setup(model)}
    data = pictures() if data is None else data
    data = TupleDataset(*data) if isinstance(data, tuple) else data
    batches = chainer.iterators.SerialIterator(
        data, options.get("batch", 16), shuffle=options.get("shuffle", True)
    )

    class Updater(training.StandardUpdater):
        def update_core(self):
            if update is None:
                return super().update_core()
            return update(model, *named.values(), *self.converter(batches.next()))

    trainer = training.Trainer(
        Updater(batches, named), (options.get("stop", 70), "iteration"), str(out)
    )
    if held_out is not None:
        evaluate(trainer, "validation", held_out)
    for each in (extensions.LogReport(trigger=EVERY, log_name=None), *more):
        trainer.extend(each)
    return trainer


def evaluate(trainer, name, data):
    batches = chainer.iterators.SerialIterator(TupleDataset(*data), 40, False, False)
    model = trainer.updater.get_optimizer("main").target
    trainer.extend(extensions.Evaluator(batches, model), name, EVERY)


def every_20(name, function, finalizer=None):
    return training.make_extension(EVERY, name, training.PRIORITY_WRITER, finalizer)(function)


def gan(out, steps_dis=True, n_critic=1):
    gen, dis = L.Linear(4, 36), cnn(out=L.Linear(32, 1))

    def update(_, first, second, x, t):
        noise, ones = np.random.rand(16, 4).astype(np.float32), np.ones((16, 1), np.int32)
        for _ in range(n_critic):
            dis.cleargrads()
            F.sigmoid_cross_entropy(dis(x), ones).backward()
            F.sigmoid_cross_entropy(dis(gen(noise).array.reshape(x.shape)), ones * 0).backward()
            steps_dis and second.update()
        first.update(lambda: F.sigmoid_cross_entropy(dis(gen(noise).reshape(x.shape)), ones))

    named = {"gen": optimizers.Adam().setup(gen), "dis": optimizers.Adam().setup(dis)}
    return build(out, gen, named=named, update=update, has_loss=True, stop=30)
