"""Small trainers on made-up data. Some have a fault that raises nothing, and some are sound."""

import copy

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer import optimizers, training
from chainer.datasets import TransformDataset, TupleDataset
from chainer.training import extensions

FAULTY, SOUND = {}, {}
EVERY = 20, "iteration"


def faulty(expected):
    return lambda make: FAULTY.update({make.__name__: (make, expected)})


def sound(make):
    SOUND[make.__name__] = make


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
    batches = chainer.iterators.SerialIterator(data, 16, shuffle=options.get("shuffle", True))

    class Updater(training.StandardUpdater):
        def update_core(self):
            if update is None:
                return super().update_core()
            return update(model, *named.values(), *self.converter(batches.next()))

    trainer = training.Trainer(
        Updater(batches, named), (options.get("stop", 70), "iteration"), str(out)
    )
    if held_out is not None:
        batches_held_out = chainer.iterators.SerialIterator(
            TupleDataset(*held_out), 40, False, False
        )
        trainer.extend(extensions.Evaluator(batches_held_out, model), trigger=EVERY)
    for each in (extensions.LogReport(trigger=EVERY, log_name=None), *more):
        trainer.extend(each)
    return trainer


def every_20(name, function, finalizer=None):
    return training.make_extension(EVERY, name, training.PRIORITY_WRITER, finalizer)(function)


@faulty("reaches main/predictor/cell, which the script made outside init_scope")
def an_lstm_outside_init_scope(out):
    net = rnn(cell=None)
    net.cell = L.LSTM(6, 8)
    return build(out, net, data=sentences())


@faulty("reaches main/predictor/embed, which the script made outside init_scope")
def an_embedding_outside_init_scope(out):
    net = rnn(embed=None)
    net.embed = L.EmbedID(40, 6)
    return build(out, net, data=sentences())


@faulty("reaches main/predictor/blocks, which a plain list or dict")
def convolutions_in_a_dict(out):
    net = cnn(lambda net, x: net.out(net.blocks["b"](net.blocks["a"](x))), first=None, second=None)
    net.blocks = {"a": L.Convolution2D(None, 6, 3), "b": L.Convolution2D(None, 8, 3)}
    return build(out, net)


@faulty("reaches main/predictor/norm, which came into the model after optimizer.setup")
def a_layer_added_after_setup(out):
    net = cnn(lambda net, x: convolve(net, net.norm(x)))
    trainer = build(out, net)
    with net.init_scope():
        net.norm = L.BatchNormalization(1)
    return trainer


@faulty("reaches Convolution2D at runs.py:.* no optimizer has")
def an_encoder_that_no_optimizer_got(out):
    encoder = L.Convolution2D(1, 2, 3)
    return build(out, Model(lambda net, x: net.out(encoder(x)), out=L.Linear(32, 4)))


@faulty(
    "gradient reaches main/predictor/first, main/predictor/second, .* after main/predictor/second"
)
def a_cut_by_array(out):
    return build(out, cnn(lambda net, x: net.out(net.second(net.first(x)).array)))


@faulty("^No gradient reaches main/predictor/first, since")
def a_cut_by_numpy_code(out):
    return build(out, cnn(lambda net, x: net.out(net.second(np.maximum(net.first(x).array, 0)))))


@faulty("^The gradients of main/predictor/out/W of main are never cleared.*cleargrads")
def only_a_part_is_cleared(out):
    def update(model, optimizer, x, t):
        model.predictor.first.cleargrads(), model.predictor.second.cleargrads()
        model(x, t).backward()
        optimizer.update()

    net = cnn()
    net.cleargrads()
    return build(out, net, update=update)


@faulty(r"^The gradients of main are cleared between backward\(\) and update\(\)")
def zeroed_after_backward(out):
    def update(model, optimizer, x, t):
        model.cleargrads()
        model(x, t).backward()
        model.zerograds()
        optimizer.update()

    return build(out, rnn(), data=sentences(), update=update)


@faulty("^The gradients of main are cleared between the batches of one update")
def cleared_inside_an_accumulation(out):
    def update(model, optimizer, x, t):
        for part in slice(8), slice(8, 16):
            model.cleargrads()
            model(x[part], t[part]).backward()
        optimizer.update()

    return build(out, cnn(), update=update)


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


@faulty(r"^The optimizer of dis has made no update.*update\(\)")
def a_discriminator_that_never_steps(out):
    return gan(out, steps_dis=False)


@faulty("^The alpha of main has fallen from .* trigger")
def a_decay_of_adam_in_each_iteration(out):
    return build(out, cnn(), extensions.ExponentialShift("alpha", 0.1))


@faulty("^The lr of main is 1e-12")
def a_rate_with_a_typing_error(out):
    return build(out, rnn(), data=sentences(), optimizer=optimizers.RMSprop(1e-12))


@faulty("^LinearShift changes 'learning_rate', which SGD does not have. Name one .*: lr")
def a_shift_of_another_librarys_name(out):
    shift = extensions.LinearShift("learning_rate", (0.1, 0.01), (10, 50))
    return build(out, cnn(), shift, optimizer=optimizers.SGD(0.1))


@faulty("too small for float16 weights. Call optimizer.use_fp32_update")
def small_updates_in_float16(out):
    half = {"initialW": chainer.initializers.Normal(0.3, np.float16), "nobias": True}
    net = Model(lambda net, x: net.out(F.cast(x, np.float16)), out=L.Linear(36, 4, **half))
    return build(out, net, optimizer=optimizers.MomentumSGD(1e-5))


@faulty(r"^The Softmax in main/predictor at runs.py:\d+ goes into SoftmaxCrossEntropy")
def the_mean_of_two_softmaxes(out):
    def function(net, x):
        return (F.softmax(convolve(net, x)) + F.softmax(net.other(x))) / 2

    return build(out, cnn(function, other=L.Linear(36, 4)))


@faulty("^The Sigmoid in main .* goes into Softplus")
def a_sigmoid_before_bernoulli_nll(out):
    def function(net, x, _):
        return F.bernoulli_nll(x.reshape(-1, 36) / 2, F.sigmoid(net.up(F.tanh(net.down(x)))))

    return build(out, Model(function, down=L.Linear(36, 5), up=L.Linear(5, 36)), has_loss=True)


@faulty("^8 of the 8 ReLUs after main/predictor/second were zero")
def channels_that_die_during_training(out):
    net = cnn()
    return build(out, net, every_20("harm", lambda _: net.second.b.array.fill(-50)))


@faulty("^The units of main/predictor/first.* have equal weights")
def all_weights_start_at_zero(out):
    zero = {"first": L.Convolution2D(1, 2, 3, initialW=0), "out": L.Linear(32, 4, initialW=0)}
    return build(out, Model(lambda net, x: net.out(F.sigmoid(net.first(x))), **zero))


@faulty("^(Dropout|BatchNormalization) at runs.py:.* in train mode for the evaluation test")
def an_accuracy_by_numpy_in_train_mode(out):
    def test(_):
        with chainer.no_backprop_mode():
            guesses = net(pictures(40, 1)[0]).array.argmax(axis=1)
        chainer.report({"test_acc": (guesses == pictures(40, 1)[1]).mean()})

    net = normalised()
    return build(out, net, every_20("test", test))


@faulty("^chainer.config.train is False during training, so Dropout cannot work")
def in_test_mode_from_the_start(out):
    def turn(is_on):
        return lambda *_: setattr(chainer.config, "train", is_on)

    extension = training.make_extension(initializer=turn(False), finalizer=turn(True))(turn(False))
    return build(out, cnn(lambda net, x: F.dropout(convolve(net, x), 0.1)), extension)


@faulty("^The input of main/predictor/embed was the same for every example")
def every_word_is_unknown(out):
    words, labels = sentences()
    return build(out, rnn(), data=(words * 0 + 1, labels))


@faulty("^All .* labels that main/predictor/out has seen are 1")
def labels_from_a_text_that_is_always_true(out):
    images, labels = pictures()
    return build(out, cnn(), data=(images, np.int32([bool(str(each)) for each in labels])))


@faulty("^main/predictor/out gets its examples sorted by class: .*shuffle")
def many_small_classes_in_order(out):
    images, labels = pictures(classes=12)
    data = images[labels.argsort()], np.sort(labels)
    return build(out, cnn(out=L.Linear(32, 12)), data=data, shuffle=False)


@faulty("^40 of 120 examples that were checked in validation are also in the training set")
def a_leak_beneath_augmentation(out):
    def jitter(example):
        return example[0] + np.float32(np.random.rand() / 9), example[1]

    images, labels = pictures(560)
    data = TransformDataset(TupleDataset(images[:480], labels[:480]), jitter)
    return build(out, cnn(), data=data, held_out=(images[440:], labels[440:]))


@sound
def a_cnn(out):
    return build(out, normalised(), held_out=pictures(80, 1))


@sound
def an_lstm_on_sentences_that_may_repeat(out):
    words, labels = sentences()
    return build(out, rnn(), data=(words % 5, labels), held_out=(words[:80, ::-1] % 5, labels[:80]))


@sound
def word_vectors_that_are_given_and_fixed(out):
    net = rnn(embed=None)
    net.embed = L.EmbedID(40, 6, initialW=np.random.randn(40, 6).astype(np.float32))
    return build(out, net, data=sentences())


@sound
def a_fixed_filter_with_a_bias_of_zero(out):
    net = cnn(first=None)
    net.first = L.Convolution2D(1, 6, 3)
    net.first.W.array[...] = np.random.choice([-1, 0, 1], (6, 1, 3, 3))
    return build(out, net)


@sound
def a_perceptual_loss(out):
    def function(net, x, _):
        return F.mean_squared_error(judge(net.decode(x).reshape(x.shape)), judge(x))

    judge = trained(cnn())
    return build(out, Model(function, decode=L.Linear(36, 36)), has_loss=True)


@sound
def a_gan_whose_critic_steps_five_times(out):
    return gan(out, n_critic=5)


@sound
def a_moving_average_inside_the_model(out):
    def function(net, x, t):
        for mean, each in zip(net.teacher.params(), net.student.params()):
            mean.array += 0.05 * (each.array - mean.array)
        y = net.student(x)
        return F.softmax_cross_entropy(y, t) + F.mean_squared_error(y, net.teacher(x).array)

    student = cnn()
    return build(
        out, Model(function, student=student, teacher=copy.deepcopy(student)), has_loss=True
    )


@sound
def adversarial_training(out):
    def update(model, optimizer, x, t):
        for _ in range(2):
            x = chainer.Variable(x)
            model.cleargrads()
            model(x, t).backward()
            x = x.array + 0.01 * np.sign(x.grad)
        optimizer.update(model, x, t)

    return build(out, cnn(), update=update)


@sound
def clipping_of_each_examples_gradient(out):
    def update(model, optimizer, x, t):
        sums = [0] * 6
        for index in range(3):
            model.cleargrads()
            model(x[index : index + 1], t[index : index + 1]).backward()
            sums = [total + np.clip(p.grad, -1, 1) for total, p in zip(sums, model.params())]
        for total, parameter in zip(sums, model.params()):
            parameter.grad = total
        optimizer.update()

    return build(out, cnn(), update=update, stop=35)


@sound
def an_update_rule_of_the_scripts_own(out):
    def update(model, _, x, t):
        model.cleargrads()
        model(x, t).backward()
        for parameter in model.params():
            parameter.array -= 0.1 * parameter.grad

    return build(out, cnn(), update=update)


@sound
def a_first_epoch_at_a_rate_of_zero(out):
    def warm_up(trainer):
        trainer.updater.get_optimizer("main").lr = 0.05 * min(trainer.updater.epoch, 2)

    return build(out, cnn(), warm_up, optimizer=optimizers.MomentumSGD(0))


@sound
def cosine_annealing_to_zero(out):
    def anneal(trainer):
        turn = np.pi * trainer.updater.iteration / 66
        trainer.updater.get_optimizer("main").lr = 0.05 * (1 + np.cos(turn))

    return build(out, cnn(), anneal, optimizer=optimizers.MomentumSGD(0.1), stop=66)


@sound
def a_margin_that_is_met(out):
    def function(net, x, t):
        y = net.out(x)
        return F.softmax_cross_entropy(y, t) + F.sum(F.relu(y - 100)) + F.sum(F.relu(abs(y) - 99))

    return build(out, Model(function, out=L.Linear(36, 4)), has_loss=True)


@sound
def gates_and_a_temperature(out):
    def function(net, x):
        return F.softmax(convolve(net, x) * F.sigmoid(net.gate(x))) * 10

    return build(out, cnn(function, gate=L.Linear(36, 4)))


@sound
def a_learned_query_on_a_constant(out):
    def function(net, x):
        return convolve(net, x) + net.prior(np.ones((len(x), 3), np.float32))

    return build(out, cnn(function, prior=L.Linear(3, 4, initialW=0)))


@sound
def recomputing_to_save_memory(out):
    def function(net, x):
        return net.out(F.forget(lambda h: F.relu(net.second(h)), net.first(x)))

    return build(out, cnn(function))


@sound
def statistics_are_renewed_and_samples_drawn_in_train_mode(out):
    def renew(_):
        net(pictures(40, 2)[0])
        with chainer.using_config("train", False):
            chainer.report(
                {"test/accuracy": F.accuracy(net(pictures(40, 1)[0]), pictures(40, 1)[1])}
            )

    net = normalised()
    return build(
        out, net, every_20("renew", renew), every_20("draw", lambda _: net(pictures(4)[0]))
    )


@sound
def a_few_examples_of_each_class_in_a_batch(out):
    images, labels = pictures(classes=60)
    labels = np.repeat(np.random.permutation(60), 8).astype(np.int32)
    return build(out, cnn(out=L.Linear(32, 60)), data=(images, labels), shuffle=False)


@sound
def segmentation_with_mostly_background(out):
    images, _ = pictures()
    labels = np.int32(images[:, 0] > 1.995)
    return build(
        out, Model(lambda net, x: net.out(x), out=L.Convolution2D(1, 2, 1)), data=(images, labels)
    )
