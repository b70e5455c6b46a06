"""Trainers that resemble a fault, and must get no warning."""

import copy

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer import optimizers

from tests._chainer.learning.parts import (
    Model,
    build,
    cnn,
    convolve,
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
