"""Trainers with a fault that raises nothing, each with a pattern for its warning."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer import optimizers, training
from chainer.datasets import TransformDataset, TupleDataset
from chainer.training import extensions

from tests._chainer.learning.parts import (
    Model,
    build,
    cnn,
    convolve,
    evaluate,
    every_20,
    gan,
    normalised,
    pictures,
    rnn,
    sentences,
)

FAULTY = {}


def faulty(expected):
    return lambda make: FAULTY.update({make.__name__: (make, expected)})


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


@faulty("reaches Convolution2D at faulty_runs.py:.* no optimizer has")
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


@faulty(r"^The Softmax in main/predictor at faulty_runs.py:\d+ goes into SoftmaxCrossEntropy")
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


@faulty("^(Dropout|BatchNormalization) at parts.py:.* in train mode for the evaluation test")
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


@faulty("^main/predictor gets its examples sorted by class: .*shuffle")
def many_small_classes_in_order(out):
    images, labels = pictures(classes=12)
    data = images[labels.argsort()], np.sort(labels)
    return build(out, L.Linear(36, 12), data=data, shuffle=False)


@faulty("^40 of 120 examples that were checked in validation are also in the training set")
def a_leak_beneath_augmentation(out):
    def jitter(example):
        return example[0] + np.float32(np.random.rand() / 9), example[1]

    images, labels = pictures(560)
    data = TransformDataset(TupleDataset(images[:480], labels[:480]), jitter)
    return build(out, cnn(), data=data, held_out=(images[440:], labels[440:]))


def cut_after_first(net, x):
    return net.out(net.second(net.first(x).array))


@faulty("^No gradient reaches main/predictor/first, since")
def a_cut_in_a_model_that_is_filled_from_one_uniform(out):
    net = cnn(cut_after_first)
    for parameter in net.params():
        parameter.array[...] = np.random.uniform(-0.1, 0.1, parameter.shape)
    return build(out, net)


@faulty("^No gradient reaches main/predictor/first, since")
def a_cut_after_weights_that_the_script_drew(out):
    net = cnn(cut_after_first)
    net.first.W.array[...] = np.random.normal(0, 0.02, net.first.W.shape)
    return build(out, net)


@faulty("^No gradient reaches main/down, since")
def a_code_that_is_sampled_in_numpy(out):
    def function(net, x, _):
        code = net.down(x).array + np.random.rand(len(x), 5).astype(np.float32)
        return F.mean_squared_error(net.up(code).reshape(x.shape), x)

    return build(out, Model(function, down=L.Linear(36, 5), up=L.Linear(5, 36)), has_loss=True)


@faulty("reaches main/predictor/out, which the script made outside init_scope")
def an_orthogonal_layer_with_no_bias_outside_init_scope(out):
    net = cnn(out=None)
    net.out = L.Linear(32, 4, nobias=True, initialW=chainer.initializers.Orthogonal())
    return build(out, net)


@faulty("reaches main/predictor/offset, which the script made outside init_scope")
def a_parameter_of_zeros_outside_init_scope(out):
    net = cnn(lambda net, x: convolve(net, F.bias(x, net.offset)))
    net.offset = chainer.Parameter(np.zeros((1, 6, 6), np.float32))
    return build(out, net)


@faulty(r"^The updates of main have had no gradient. Call backward\(\)")
def backward_is_never_called(out):
    def update(model, optimizer, x, t):
        model.cleargrads()
        model(x, t)
        optimizer.update()

    return build(out, cnn(), update=update)


@faulty("^The lr of main has fallen from 0.1 to")
def a_rate_that_decays_faster_than_the_momentum(out):
    shift = extensions.ExponentialShift("lr", 0.5)
    return build(out, cnn(), shift, optimizer=optimizers.MomentumSGD(0.1), stop=190)


@faulty("^The Softmax in main/predictor .* goes into SoftmaxCrossEntropy")
def dropout_after_a_softmax(out):
    return build(out, cnn(lambda net, x: F.dropout(F.softmax(convolve(net, x)), 0.2)))


@faulty("^The Sigmoid in main/predictor .* goes into SoftmaxCrossEntropy")
def a_sigmoid_before_a_softmax_loss(out):
    return build(out, cnn(lambda net, x: F.sigmoid(convolve(net, x))))


@faulty("^8 of the 8 ReLUs after main/predictor/first were zero")
def clipped_relus_that_are_dead_after_pooling(out):
    def function(net, x):
        return net.out(F.clipped_relu(F.max_pooling_2d(net.first(x), 2), 6.0))

    return build(out, cnn(function, first=L.Convolution2D(1, 8, 3, initial_bias=-9), second=None))


@faulty("^The units of main/predictor/first have equal weights")
def equal_channels_whose_rounding_adam_scales_up(out):
    equal = {"first": L.Convolution2D(1, 6, 3, initialW=0.1), "out": L.Linear(96, 4, initialW=0.1)}
    return build(out, Model(lambda net, x: net.out(F.tanh(net.first(x))), **equal))


@faulty("^chainer.config.train is False during training")
def left_in_test_mode_after_the_last_planned_trace(out):
    def turn(is_on):
        return lambda *_: setattr(chainer.config, "train", is_on)

    extension = training.make_extension((40, "iteration"), finalizer=turn(True))(turn(False))
    return build(out, normalised(), extension, stop=50)


@faulty("^The input of main/predictor/first was the same")
def blank_pictures_before_a_skip_connection(out):
    def function(net, x):
        h = net.first(x)
        return net.out(h + net.second(F.tanh(h)))

    net = cnn(function, second=L.Convolution2D(6, 6, 1), out=L.Linear(96, 4))
    images, labels = pictures()
    return build(out, net, data=(images * 0 + 1, labels))


@faulty("^All .* labels that main/out has seen are 0.5")
def a_constant_target_of_a_regression(out):
    net = Model(lambda net, x, t: F.mean_squared_error(net.out(x), t), out=L.Linear(36, 1))
    return build(out, net, data=(pictures()[0], np.full((480, 1), 0.5, np.float32)), has_loss=True)


def in_order_of_class(out, batch):
    images, labels = pictures(200, classes=8)
    data = images[labels.argsort()], np.sort(labels)
    return build(out, L.Linear(36, 8), data=data, shuffle=False, batch=batch)


@faulty("gets its examples sorted by class")
def sorted_classes_one_example_at_a_time(out):
    return in_order_of_class(out, batch=1)


@faulty("gets its examples sorted by class")
def sorted_classes_that_are_smaller_than_a_batch(out):
    return in_order_of_class(out, batch=40)


@faulty("^80 of 80 examples that were checked in validation are also")
def a_leak_beside_a_clean_test_set(out):
    trainer = build(out, cnn(), data=TransformDataset(TupleDataset(*pictures()), tuple))
    evaluate(trainer, "test", pictures(80, 1))
    evaluate(trainer, "validation", [each[:80] for each in pictures()])
    return trainer
