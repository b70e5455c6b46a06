"""Each planted cause is named rightly, and innocent infinities are not."""

import warnings
from pathlib import Path

from chainer_tb import NonFiniteReport, TensorboardReport

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer.training import extensions

from tests.extensions.test_model_views import run_custom
from tests.support.events import steps, values
from tests.support.training import CHAINER, at, caught, load, make_trainer, needs

PAGE = "chainer_tb/non_finite"
MASK = np.float32([0, 0, 0, 0, -np.inf])


class Middle(chainer.Link):
    """Does `harm` in its third training call, always beside an innocent mask."""

    def __init__(self, harm):
        super().__init__()
        self.harm, self.calls = harm, 0

    def __call__(self, h):
        self.calls += chainer.config.train
        attention = F.softmax(h + np.tile(MASK, (len(h), 1)))
        return attention + (self.harm(h) if self.calls == 3 else h)


class Planted(chainer.Chain):
    def __init__(self, harm=lambda h: h):
        super().__init__()
        with self.init_scope():
            self.first, self.middle, self.last = L.Linear(3, 5), Middle(harm), L.Linear(5, 2)

    def __call__(self, x):
        return self.last(self.middle(self.first(x)))


class OldStyle(chainer.Function):
    def forward(self, inputs):
        return (inputs[0].copy(),)

    def backward(self, inputs, gradients):
        return (gradients[0] * np.float32(np.inf),)


def watched(out, *more, harm=lambda h: h, stop=6, **options):
    more = TensorboardReport(), NonFiniteReport(), *more
    return make_trainer(out, stop, *more, net=Planted(harm), validate=True, **options)


def story(trainer, iteration=3):
    """The warning, which the page has to repeat."""
    with caught() as messages:
        trainer.run()
    (message,) = messages
    ((step, page),) = values(Path(trainer.out) / "tb", PAGE)
    summary, _, place = message.partition(" It began at: ")
    assert step == iteration and f"Iteration {iteration} " in summary
    assert summary in page.tensor.string_val[0].decode()
    assert trainer.updater.iteration == 6 and not chainer.get_function_hooks()
    return summary, place


def overflow(h):
    return F.exp(h * 0 + 100)  # The planted line.


def root_of_zero(h):
    return F.sqrt(h * 0)  # The planted line.


def old_style(h):
    return OldStyle()(h)  # The planted line.


def hidden_overflow(h):
    return F.tanh(F.exp(h * 0 + 100))  # The planted line.


@pytest.mark.parametrize(
    ("harm", "cause", "function"),
    [
        (overflow, "Exp made it from finite inputs (100 to 100)", "Exp, pass forward"),
        (hidden_overflow, "Exp made it from finite inputs (100 to 100)", "Exp, pass forward"),
        (root_of_zero, "Sqrt made it in backward from finite inputs", "Sqrt, pass backward"),
        (old_style, "OldStyle made it in backward", "OldStyle, pass backward"),
    ],
)
def test_a_function_that_makes_it_is_named_with_its_link_and_line(out, harm, cause, function):
    summary, place = story(watched(out, harm=harm))
    assert cause in summary and ("the loss" in summary) == (harm is overflow)
    assert place.startswith(f"link main/predictor/middle, function {function}, line {__file__}:")
    assert place.endswith("# The planted line.")


def test_a_bad_batch(out):
    trainer = watched(out)
    batches = trainer.updater.get_iterator("main")
    batches.dataset = list(batches.dataset)
    batches.dataset[5] = np.float32([0, np.nan, 0]), np.int32(0)
    order = batches._state.order if CHAINER >= 6 else batches._order
    order.sort()
    summary, place = story(trainer)
    assert "the batch already held it, in its example 1" in summary
    assert place.startswith("link main/predictor/first, function LinearFunction, pass forward")


def test_an_array_from_other_code_is_not_blamed_on_the_batch(out):
    def harm(h):
        return h + chainer.Variable(np.full(h.shape, np.nan, np.float32))

    summary, _ = story(watched(out, harm=harm))
    assert "no Chainer function made" in summary


def test_too_large_a_learning_rate(out):
    trainer = watched(out)
    optimizer = trainer.updater.get_optimizer("main")
    trainer.extend(at(2, lambda: setattr(optimizer, "lr", 1e300)))
    summary, place = story(trainer)
    assert "the optimizer main made it" in summary and "learning rate" in summary and not place


def test_an_optimizer_hook(out):
    def hook(optimizer):
        if optimizer.t == 2:
            optimizer.target.predictor.last.b.grad[0] = np.inf

    trainer = watched(out)
    trainer.updater.get_optimizer("main").add_hook(hook, "hook")
    assert "a hook of the optimizer main" in story(trainer)[0]


def test_a_parameter_that_an_extension_broke(out):
    trainer = watched(out)
    weight = trainer.updater.get_optimizer("main").target.predictor.last.W
    trainer.extend(at(2, lambda: weight.array.fill(np.nan)))
    assert "main/predictor/last/W already held it" in story(trainer)[0]


def test_in_a_gan_the_first_optimizer_takes_the_blame(out):
    def update(gen, dis):
        dis.lr = 1e300
        dis.update(lambda: F.sum(dis.target(gen.target(x).array)))
        dis.target.cleargrads()
        gen.target.cleargrads()
        F.sum(dis.target(gen.target(x))).backward()
        gen.update()

    x = np.ones((2, 3), np.float32)
    with caught() as messages:
        run_custom(out, {"gen": L.Linear(3, 4), "dis": L.Linear(4, 1)}, update, NonFiniteReport())
    assert len(messages) == 1 and "the optimizer dis made it" in messages[0]


@pytest.mark.parametrize("priority", [None, 0])
def test_the_page_is_written_when_fail_on_non_number_stops_training(out, priority):
    trainer = make_trainer(
        out, 6, TensorboardReport(triggers={"*": (9, "epoch")}), net=Planted(overflow)
    )
    trainer.extend(extensions.FailOnNonNumber())
    trainer.extend(NonFiniteReport(), priority=priority)
    with caught() as messages, pytest.raises(RuntimeError, match="Kill the process"):
        trainer.run(show_loop_exception_msg=False)
    assert len(messages) == 1
    assert steps(out / "tb", PAGE) == steps(out / "tb", "chainer_tb/crash") == [3]


def test_a_mask_and_a_metric_that_is_nan_are_innocent(out):
    def metric(h):
        chainer.report({"precision": F.log(F.sum(h) * 0 - 1)})
        return h

    trainer = watched(out, harm=metric, stop=8)
    trainer.extend(lambda _: chainer.report({"validation/main/loss": np.nan}), "nan", priority=999)
    with np.errstate(all="ignore"):
        trainer.run()
    assert steps(out / "tb", "precision") == [3] and not steps(out / "tb", PAGE)


@needs(CHAINER >= 6, "dynamic loss scaling")
def test_an_overflow_that_dynamic_loss_scaling_skips_is_innocent(out):
    trainer = watched(out, harm=root_of_zero)
    trainer.updater.get_optimizer("main").loss_scaling()
    with warnings.catch_warnings(record=True) as records:
        warnings.filterwarnings("always", "Non finite")
        trainer.run()
    assert any("Non finite" in str(each.message) for each in records)
    assert not steps(out / "tb", PAGE)


def test_a_resume_keeps_the_page_or_sets_it_aside(out):
    story(watched(out, harm=overflow, snapshot=2))
    with np.errstate(all="ignore"):
        load(watched(out), 4).run()
    assert steps(out / "tb", PAGE) == [3]
    load(watched(out), 2).run()
    assert not steps(out / "tb", PAGE)
