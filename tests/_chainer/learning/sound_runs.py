"""Trainers that resemble a fault, and must get no warning."""

import copy

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer import optimizers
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
    trained,
)

SOUND = {}


def sound(make):
    SOUND[make.__name__] = make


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
        latest = dict(net.student.namedparams())
        for path, mean in net.teacher.namedparams():
            mean.array += 0.05 * (latest[path].array - mean.array)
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
    return build(out, L.Linear(36, 60), data=(images, labels), shuffle=False)


@sound
def segmentation_with_mostly_background(out):
    images, _ = pictures()
    labels = np.int32(images[:, 0] > 1.995)
    return build(
        out, Model(lambda net, x: net.out(x), out=L.Convolution2D(1, 2, 1)), data=(images, labels)
    )


@sound
def a_frozen_extractor_whose_convolution_has_no_bias(out):
    def function(net, x):
        with chainer.no_backprop_mode(), chainer.using_config("train", False):
            h = net.norm(net.first(x))
        return net.out(net.second(h))

    first = L.Convolution2D(1, 6, 3, nobias=True)
    return build(out, cnn(function, first=first, norm=trained(L.BatchNormalization(6))))


@sound
def a_fixed_filter_that_takes_a_mean(out):
    net = cnn(lambda net, x: convolve(net, net.blur(x)))
    net.blur = L.Convolution2D(1, 1, 3, pad=1, initialW=0.125)
    return build(out, net)


@sound
def a_target_network_that_starts_with_weights_of_its_own(out):
    def function(net, x, _):
        return F.mean_squared_error(net.online(x), net.target(x).array / 2)

    return build(out, Model(function, online=cnn(), target=cnn()), has_loss=True)


@sound
def a_codebook_that_follows_a_moving_average(out):
    def function(net, x, t):
        code = net.down(x)
        nearest = net.book(t).array
        net.book.W.array[t] += 0.01 * (code.array - nearest)
        return F.mean_squared_error(code, nearest)

    return build(out, Model(function, down=L.Linear(36, 30), book=L.EmbedID(4, 30)), has_loss=True)


@sound
def a_step_uphill_before_the_gradient_that_counts(out):
    def update(model, optimizer, x, t):
        for sign in 1, -1:
            model.cleargrads()
            model(x, t).backward()
            if sign == 1:
                steps = [0.05 * each.grad for each in model.params()]
            for each, step in zip(model.params(), steps):
                each.array += sign * step
        optimizer.update()

    return build(out, cnn(), update=update)


@sound
def a_gradient_from_finite_differences(out):
    def update(model, optimizer, x, t):
        weights, step = model.predictor.W, np.random.randn(4, 36).astype(np.float32) / 100
        before = model(x, t).array
        weights.array += step
        model.cleargrads()
        weights.grad = (model(x, t).array - before) * step
        optimizer.update()

    return build(out, L.Linear(36, 4), update=update)


@sound
def a_rate_for_the_head_alone(out):
    net = cnn(out=L.Linear(32, 4, nobias=True), second=L.Convolution2D(6, 8, 3, initial_bias=1))
    trainer = build(out, net, optimizer=optimizers.SGD(0))
    net.out.W.update_rule.hyperparam.lr = 1e-6
    return trainer


@sound
def a_cyclic_rate_that_is_zero_in_each_traced_update(out):
    def cycle(trainer):
        trainer.updater.get_optimizer("main").lr = (trainer.updater.iteration + 1) % 16 / 160

    return build(out, cnn(), cycle, optimizer=optimizers.SGD(0.1))


@sound
def a_temperature_that_the_model_reads_from_the_optimizer(out):
    optimizer = optimizers.Adam()
    net = cnn(lambda net, x: convolve(net, x) / optimizer.temperature)
    shift = extensions.ExponentialShift("temperature", 0.99, init=2.0)
    return build(out, net, shift, optimizer=optimizer)


@sound
def a_head_of_zeros_whose_loss_has_no_weight_yet(out):
    def function(net, x):
        return convolve(net, x) + 0 * net.other(x)

    return build(out, cnn(function, other=L.Linear(36, 4, initialW=0)))


@sound
def a_penalty_that_has_reached_zero(out):
    def function(net, x, t):
        return F.softmax_cross_entropy(net.out(x), t) + F.sum(F.relu(net.limit(x)))

    layers = {"out": L.Linear(36, 4), "limit": L.Linear(36, 4, initial_bias=-9)}
    return build(out, Model(function, **layers), has_loss=True)


@sound
def instance_normalisation_and_dropout_of_zero(out):
    def function(net, x):
        ones = np.ones(len(x), np.float32)
        x = F.batch_normalization(x.reshape(1, len(x), 36), ones, ones * 0).reshape(x.shape)
        return F.dropout(convolve(net, x), 0.0)

    def test(_):
        chainer.report({"test/loss": F.softmax_cross_entropy(net(images), labels)})

    net, (images, labels) = cnn(function), pictures(40, 1)
    return build(out, net, every_20("test", test), held_out=(images, labels))


@sound
def a_stateful_lstm_on_a_series_with_long_phases(out):
    def function(net, words):
        for state in filter(lambda each: each is not None, (net.cell.h, net.cell.c)):
            state.unchain_backward()
        return net.out(net.cell(net.embed(words[:, 0])))

    phases = np.arange(480, dtype=np.int32) // 120
    return build(out, rnn(function), data=(sentences()[0], phases), shuffle=False)


@sound
def a_targeted_attack_on_a_fixed_classifier(out):
    def function(net, x, t):
        return F.softmax_cross_entropy(judge(x + net.noise(x)), t * 0 + 3)

    judge = trained(cnn())
    return build(out, Model(function, noise=L.Convolution2D(1, 1, 1)), has_loss=True)


@sound
def data_sets_of_indexes_into_different_arrays(out):
    def function(net, indexes):
        return convolve(net, pictures(seed=int(not chainer.config.train))[0][indexes])

    data = np.arange(480, dtype=np.int32), np.arange(480, dtype=np.int32) % 4
    return build(out, cnn(function), data=data, held_out=(data[0][:80], data[1][:80]))


@sound
def an_evaluator_on_the_training_set_that_comes_first(out):
    trainer = build(out, cnn())
    evaluate(trainer, "validation", pictures())
    evaluate(trainer, "test", pictures(80, 1))
    return trainer
