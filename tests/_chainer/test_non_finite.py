"""What NonFiniteReport writes, and when. test_planted_faults.py has the causes."""

import html
import re
import warnings
from pathlib import Path

from chainer_tb import NonFiniteReport, TensorboardReport

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer.training import extensions

from tests._chainer.test_model_views import run_custom
from tests.support.events import steps, values
from tests.support.training import CHAINER, caught, dataset, load, make_trainer, needs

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


def watched(out, *more, harm=lambda h: h, stop=6, **options):
    more = TensorboardReport(), NonFiniteReport(), *more
    return make_trainer(out, stop, *more, net=Planted(harm), validate=True, **options)


def story(trainer, iteration=3):
    """The warning, which the page has to repeat, and the rows of the page's table."""
    with caught() as messages:
        trainer.run()
    (message,) = messages
    ((step, page),) = values(Path(trainer.out) / "tb", PAGE)
    page = html.unescape(page.tensor.string_val[0].decode())
    cause, advice = re.findall("<p>(?:<strong>)?([^<]*)", page)
    assert message == f"{cause} {advice} See {PAGE} under Text, at iteration {step}."
    assert step == iteration or iteration is None
    assert trainer.updater.iteration == 6 and not chainer.get_function_hooks()
    cells = re.findall("<td>(?:<code>)?([^<]*)", page)
    return message, dict(zip(cells[::2], cells[1::2]))


def overflow(h):
    return F.exp(h * 0 + 100)  # The planted line.


def root_of_zero(h):
    return F.sqrt(h * 0)  # The planted line.


@pytest.mark.parametrize(
    ("harm", "function", "direction"),
    [(overflow, "Exp", "forward"), (root_of_zero, "Sqrt", "backward")],
)
def test_the_page_has_the_function_its_link_and_its_line(out, harm, function, direction):
    _, rows = story(watched(out, harm=harm))
    assert (rows["function"], rows["pass"]) == (function, direction)
    assert rows["link"] == "main/predictor/middle" and rows["line"].startswith(f"{__file__}:")
    assert rows["code"].endswith("# The planted line.")
    assert ("the loss" in rows["not finite"]) == (harm is overflow)


@needs(hasattr(chainer, "Sequential"), "Sequential")
def test_a_model_of_chainers_own_links_has_no_line(out):
    net = chainer.Sequential(L.Linear(3, 5), F.relu, F.log, L.Linear(5, 2))
    message, rows = story(make_trainer(out, 6, TensorboardReport(), NonFiniteReport(), net=net), 1)
    assert rows["function"] == "Log" and "line" not in rows and ".py" not in message


class Reversed(chainer.iterators.SerialIterator):
    def __next__(self):
        return super().__next__()[::-1]

    next = __next__


@pytest.mark.parametrize("index", [0, 7])
@pytest.mark.parametrize("kind", ["Serial", "Multithread", "Multiprocess", Reversed])
def test_a_bad_example_has_its_dataset_index_if_the_iterator_tells(out, kind, index):
    data, trainer = dataset(), watched(out)
    data[index] = np.float32([0, np.nan, 0]), np.int32(0)
    make = kind if kind is Reversed else getattr(chainer.iterators, f"{kind}Iterator")
    trainer.updater._iterators["main"] = make(data, 3)
    message, rows = story(trainer, None)
    tells = kind == "Serial" or (kind is not Reversed and CHAINER >= 6)
    assert (f"the example at index {index} of the dataset" in message) == tells
    assert ("the iterator does not tell" in message) != tells
    assert (rows["link"], rows["first read by"]) == ("main/predictor/first", "LinearFunction")


def test_labels_that_are_nan_on_purpose_take_no_blame(out):
    def run(harm):
        def loss(y, t):
            return F.mean_squared_error(y, np.where(np.isnan(t), y.array, t))

        trainer = watched(out, harm=harm)
        model = trainer.updater.get_optimizer("main").target
        model.lossfun, model.compute_accuracy = loss, False
        data = [(x, np.float32([np.nan, 1])) for x, _ in dataset()]
        trainer.updater.get_iterator("main").dataset = data
        del trainer._extensions["validation"]
        return trainer

    run(lambda h: h).run()
    assert story(run(overflow))[0].startswith("Exp in")
    message, _ = story(run(lambda h: h + np.full(h.shape, np.nan, np.float32)))
    assert message.startswith("The cause of the NaN or Inf is not known")


def test_running_statistics_that_spoil_only_validation(out):
    net = Planted()
    with net.init_scope():
        net.norm = L.BatchNormalization(5)
    net.middle.harm = lambda h: net.norm(h * 1e30)
    message, rows = story(make_trainer(out, 6, TensorboardReport(), NonFiniteReport(), net=net))
    assert message.startswith("The running statistic main/predictor/norm/avg_var became")
    assert rows["not finite"] == "main/predictor/norm/avg_var"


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
    assert len(messages) == 1 and "The optimizer dis made NaN" in messages[0]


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
