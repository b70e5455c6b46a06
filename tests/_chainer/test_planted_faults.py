"""Each fault is planted in four kinds of training, and has to get its own cause in each."""

import re

from chainer_tb import NonFiniteReport, ProfileReport, TensorboardReport

import chainer
import chainer.functions as F
import numpy as np
import pytest
from chainer.training import extensions

from tests.support.events import scalars, steps
from tests.support.models import KINDS, build, examples
from tests.support.training import at, caught, saved

BEGINS = 3
NON_FINITE, SLOW = {}, {}


def fault(table, expected, name=None):
    return lambda plant: table.update({name or plant.__name__: (plant, expected)})


def in_each_kind(table):
    """In `make test`, the kinds take turns."""
    return pytest.mark.parametrize(
        ("name", "kind"),
        [
            pytest.param(name, kind, marks=[] if number % 4 == turn else pytest.mark.slow)
            for number, name in enumerate(table)
            for turn, kind in enumerate(KINDS)
        ],
    )


class Site:
    """What a fault is planted in."""

    def __init__(self, kind, out, *more, **options):
        self.trainer, self._faults = build(kind, out, TensorboardReport(), *more, **options)
        self.optimizer = self.trainer.updater.get_optimizer("main")
        self.net = self.optimizer.target.predictor

    def plant(self, place, harm, begins=BEGINS):
        self._faults[place] = lambda x: x if self.trainer.updater.iteration < begins else harm(x)

    def spoil_example(self, value):
        mark = examples()[27][0][0]
        self.plant("example", lambda e: (e[0] * value, e[1]) if e[0][0] == mark else e, 0)

    def add_hook(self, harm, timing="pre"):
        def hook(optimizer):
            return optimizer.t >= BEGINS and harm()

        hook.timing = timing
        self.optimizer.add_hook(hook, "planted")


def in_a_link(name, harm, expected):
    fault(NON_FINITE, expected, name)(lambda site: site.plant("link", harm))


def made_by(function, how=""):
    return f"^{function} in main/predictor/middle made NaN or Inf{how} from finite.*{__name__[16:]}"


class OldStyle(chainer.Function):
    def forward(self, inputs):
        return (inputs[0].copy(),)

    def backward(self, inputs, gradients):
        return (gradients[0] / np.float32(0),)


def mask(h, columns):
    hidden = np.zeros(h.shape, np.float32)
    hidden[:, :columns] = -np.inf
    return h + hidden


def penalty(h):
    (slope,) = chainer.grad([F.sum(F.sqrt(F.relu(h) * 0))], [h], enable_double_backprop=True)
    return h + slope**2


def second_derivative(h):
    """The first derivative of this power is finite at 0."""
    (slope,) = chainer.grad([F.sum(F.relu(h) ** 1.5)], [h], enable_double_backprop=True)
    return h + slope


BACKWARD = " in backward"
in_a_link("log_of_a_negative", lambda h: F.log(-abs(h) - 1), made_by("Log"))
in_a_link("log_of_zero", lambda h: F.log(h * 0), made_by("Log"))
in_a_link("exp_overflows", lambda h: F.exp(h + 200), made_by("Exp"))
in_a_link("overflow_that_tanh_hides", lambda h: F.tanh(F.exp(h + 200)), made_by("Exp"))
in_a_link("division_by_zero", lambda h: h / (h * 0), made_by("Div"))
in_a_link("arccos_out_of_range", lambda h: F.arccos(abs(h) + 2), made_by("Arccos"))
in_a_link("slope_of_a_root", lambda h: h + F.sqrt(h * 0), made_by("Sqrt", BACKWARD))
in_a_link("own_backward", lambda h: OldStyle()(h), made_by("OldStyle", BACKWARD))
in_a_link("gradient_penalty", penalty, made_by("Sqrt", BACKWARD))
in_a_link("double_backward", second_derivative, made_by("PowVarConst", BACKWARD))
in_a_link("log_beside_a_mask", lambda h: F.softmax(mask(h, 1)) + F.log(h * 0), made_by("Log"))
in_a_link(
    "float16_overflows",
    lambda h: F.cast(F.cast(h + 1e6, np.float16), np.float32),
    made_by("Cast") + ".*use float32",
)
in_a_link("a_row_all_masked", lambda h: F.softmax(mask(h, 8)), "^Softmax in .* -Inf of a mask")
in_a_link(
    "numpy_code_in_a_link",
    lambda h: h * np.log(-np.ones(h.shape, np.float32)),
    "^The cause .* not known: .* in an array that no Chainer function made. Check your NumPy code",
)


@fault(NON_FINITE, "^The batch already held NaN or Inf, in the example at index 27 of the dataset")
def nan_in_an_example(site):
    site.spoil_example(np.float32(np.nan))


@fault(NON_FINITE, "^The batch already held NaN or Inf, in the example at index 27 of the dataset")
def inf_in_an_example(site):
    site.spoil_example(np.float32([np.inf] + [1] * 15))


@fault(NON_FINITE, "Look at the example at index 27 of the dataset")
def a_huge_example(site):
    site.spoil_example(np.float32(1e37))
    site.plant("converter", lambda x: chainer.Variable(x) ** 2, 0)


@fault(NON_FINITE, "^The converter made NaN or Inf")
def the_converter_divides_by_zero(site):
    site.plant("converter", lambda x: x / 0)


@fault(NON_FINITE, r"^Log( in main)? made NaN or Inf from finite inputs \(0 to 0\)")
def log_in_the_loss(site):
    site.plant("loss", lambda loss: F.log(loss * 0))


@fault(NON_FINITE, "began to grow at iteration [45], .* Lower the learning rate, .*Clipping")
def a_blow_up(site):
    site.plant("loss", lambda loss: loss + F.sum(site.net.last.W**2), 0)
    site.trainer.extend(at(BEGINS, lambda: setattr(site.optimizer, "lr", 1e3)))


@fault(NON_FINITE, "^Code (other than|that ran after) the optimizer")
def weights_that_other_code_inflates(site):
    site.plant("after the update", lambda _: site.net.last.W.array.__imul__(1e5))


@fault(NON_FINITE, "^The optimizer main made NaN or Inf .* Check its learning rate")
def a_schedule_that_gives_nan(site):
    site.trainer.extend(at(BEGINS, lambda: setattr(site.optimizer, "lr", np.nan)))


@fault(NON_FINITE, "^A hook of the optimizer main put .* in the gradient of .*last/b.*planted")
def a_hook_spoils_a_gradient(site):
    site.add_hook(lambda: site.net.last.b.grad.fill(np.inf))


@fault(NON_FINITE, "^A hook of the optimizer main put NaN or Inf in main/predictor/last/b")
def a_late_hook_spoils_a_weight(site):
    site.add_hook(lambda: site.net.last.b.array.fill(np.nan), "post")


@fault(NON_FINITE, made_by("Sqrt", BACKWARD))
def clipping_only_spreads_it(site):
    site.optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(1))
    site.plant("link", lambda h: h + F.sqrt(h * 0))


@fault(NON_FINITE, "^Code that ran after the optimizer main put NaN or Inf in .*last/W")
def code_after_the_update(site):
    site.plant("after the update", lambda _: site.net.last.W.array.fill(np.inf))


@fault(NON_FINITE, "^The parameter main/predictor/last/W already held .* Check the extensions")
def an_extension_spoils_a_weight(site):
    site.trainer.extend(at(BEGINS, lambda: site.net.last.W.array.fill(np.nan)))


@fault(NON_FINITE, "^The parameter main/predictor/first/W already held .* Check its initializer")
def a_bad_initial_weight(site):
    site.net.first.W.array[0] = np.nan


@fault(NON_FINITE, "^A division by zero at test_planted_faults.py")
def a_count_of_zero(site):
    site.plant("link", lambda h: h / np.float32(0))


@fault(NON_FINITE, "^The loss fell without bound .* Check the sign")
def a_loss_with_the_wrong_sign(site):
    site.plant("loss", lambda loss: loss - 1e4 * F.sum(site.net.last.W**2), 0)


@fault(NON_FINITE, "^The hooks of the optimizer main made the weights grow.*WeightDecay")
def a_decay_with_the_wrong_sign(site):
    site.optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(-1e6))


@fault(NON_FINITE, "^The hooks of the optimizer main made the weights grow.*planted")
def a_late_hook_inflates_the_weights(site):
    site.add_hook(lambda: site.net.last.W.array.__imul__(1e6), "post")


@fault(NON_FINITE, "^The state 'v' of the optimizer main held NaN or Inf, for .*last/b")
def a_spoilt_momentum(site):
    rule = site.net.last.b.update_rule = chainer.optimizers.MomentumSGD().create_update_rule()
    site.trainer.extend(at(BEGINS, lambda: rule.state["v"].fill(np.nan)))


@fault(NON_FINITE, "^The state 'v' of the optimizer main held negative squares, for .*last/b")
def a_spoilt_second_moment(site):
    rule = site.net.last.b.update_rule = chainer.optimizers.Adam().create_update_rule()
    site.trainer.extend(at(BEGINS, lambda: rule.state["v"].fill(-1)))


@fault(NON_FINITE, "began to grow .* Check the optimizer's momentum=100000, which is out of range")
def a_momentum_above_one(site):
    site.optimizer.momentum = 1e5


@fault(
    NON_FINITE, "^The cause .* not known: the .* began to grow .* hooks on .*last/W: WeightDecay"
)
def a_parameters_own_decay_with_the_wrong_sign(site):
    site.net.last.W.update_rule.add_hook(chainer.optimizer_hooks.WeightDecay(-1e6))


@fault(NON_FINITE, "^The cause of the NaN or Inf is not known: .* after the step of the optimizer")
def a_rule_of_the_users_own(site):
    site.net.last.b.update_rule.update_core_cpu = lambda parameter: parameter.array.fill(np.inf)


@fault(NON_FINITE, "^The parameter main/predictor/last/b already held .* Check the extensions")
def a_weight_is_spoilt_after_the_forward_pass(site):
    site.plant("loss", lambda loss: site.net.last.b.array.fill(np.nan) or loss)


@fault(NON_FINITE, "^The parameter b of Bias, which no optimizer has, already held")
def a_parameter_of_a_fixed_link(site):
    fixed = chainer.links.Bias(shape=(8,))
    fixed.b.array[0] = np.nan
    site.plant("link", lambda h: h + fixed(h).array)


@in_each_kind(NON_FINITE)
def test_the_cause_of_a_nan(out, name, kind):
    plant, expected = NON_FINITE[name]
    site = Site(kind, out, NonFiniteReport())
    plant(site)
    with caught() as messages:
        site.trainer.run()
    (message,) = messages
    assert re.search(expected, message), message
    (step,) = steps(out / "tb", "chainer_tb/non_finite")
    assert message.endswith(f" See chainer_tb/non_finite under Text, at iteration {step}.")


@pytest.mark.parametrize("clear", ["zerograds", None])
def test_a_blow_up_is_put_down_to_cleargrads_only_if_that_is_missing(out, clear):
    class Updater(chainer.training.StandardUpdater):
        def update_core(self):
            x, _ = self.converter(self.get_iterator("main").next())
            clear and net.zerograds()
            F.mean_squared_error(net(x), x).backward()
            self.get_optimizer("main").update()

    np.random.seed(0)
    net = chainer.Sequential(chainer.links.Linear(16, 16), chainer.links.Linear(16, 16))
    net.cleargrads()
    optimizer = chainer.optimizers.SGD(5 if clear else 0.5).setup(net)
    updater = Updater(chainer.iterators.SerialIterator(examples(), 8), optimizer)
    reports = [extensions.LogReport(), TensorboardReport(), NonFiniteReport()]
    with caught() as messages:
        chainer.training.Trainer(updater, (100, "iteration"), str(out), reports).run()
    (message,) = messages
    assert ("Lower the learning rate" if clear else "Call cleargrads()") in message


class Slow(chainer.FunctionNode):
    def __init__(self, delay, direction):
        self.delay, self.direction = delay, direction

    def forward(self, inputs):
        if self.direction == "forward":
            self.delay()
        return (inputs[0].copy(),)

    def backward(self, indexes, gradients):
        if self.direction == "backward":
            self.delay()
        return gradients


def slow_at(place, expected):
    fault(SLOW, expected, place)(lambda site, delay: site.plant(place, lambda x: delay() or x, 0))


IN_THE_LINK = r"the forward and backward passes: .*% is in main/predictor/middle, mostly its "
slow_at("example", "waiting for data from the iterators: .* Use MultiprocessIterator in place of")
slow_at("converter", "the converter: .* Move its work into the dataset")
slow_at("link", IN_THE_LINK + "forward")
slow_at("after the update", "the updater's own code: .* cProfile")


@fault(SLOW, IN_THE_LINK + "forward")
def a_slow_function(site, delay):
    site.plant("link", lambda h: Slow(delay, "forward").apply((h,))[0], 0)


@fault(SLOW, IN_THE_LINK + "backward")
def a_slow_backward(site, delay):
    site.plant("link", lambda h: Slow(delay, "backward").apply((h,))[0], 0)


@fault(SLOW, "the forward and backward passes: .* The traced .* so the slow place is not known")
def a_link_that_slows_down_later(site, delay):
    site.plant("link", lambda h: delay() or h, 6)


@fault(SLOW, r"the optimizer: .* is in its hooks\. Look at the hooks: planted")
def a_slow_hook(site, delay):
    site.add_hook(delay)


@fault(SLOW, r"the optimizer: \d+% of the time\. A larger batch")
def a_slow_update_rule(site, delay):
    rule = site.net.last.W.update_rule
    rule.update_core_cpu = lambda parameter: delay()


@fault(SLOW, "the extension validation: .* Give it a rarer trigger")
def a_slow_evaluator(site, delay):
    batches = chainer.iterators.SerialIterator(examples(), 40, repeat=False)
    evaluator = extensions.Evaluator(batches, site.net, eval_func=lambda x, t: delay())
    site.trainer.extend(evaluator, trigger=(4, "iteration"))


@fault(SLOW, "the extension save: .* Give it a rarer trigger")
def a_slow_extension_after_ours(site, delay):
    site.trainer.extend(lambda _: delay(), "save", (7, "iteration"), priority=-100)


@fault(SLOW, "the extension export: .* It has run only once")
def a_slow_extension_that_runs_once(site, delay):
    site.trainer.extend(lambda _: [delay() for _ in range(9)], "export", (14, "iteration"))


@fault(SLOW, "the extension export: .* Give it a rarer trigger")
def a_slow_extension_that_also_ran_during_the_warm_up(site, delay):
    twice = chainer.training.triggers.ManualScheduleTrigger([1, 14], "iteration")
    site.trainer.extend(lambda _: [delay() for _ in range(9)], "export", twice)


@fault(SLOW, "the trigger of the extension save: .* so make it quicker")
def a_slow_trigger(site, delay):
    site.trainer.extend(lambda _: None, "save", lambda _: delay())


@fault(SLOW, "the trainer's stop trigger: .* so make it quicker")
def a_slow_stop_trigger(site, delay):
    stop = site.trainer.stop_trigger
    site.trainer.stop_trigger = lambda trainer: delay() or stop(trainer)


@in_each_kind(SLOW)
def test_the_cause_of_a_slow_run(out, delay, capsys, name, kind):
    plant, expected = SLOW[name]
    site = Site(kind, out, ProfileReport())
    plant(site, delay)
    site.trainer.run()
    (verdict,) = re.findall(".*bottleneck.*", capsys.readouterr().err)
    assert re.search(f"The bottleneck is {expected}", verdict), verdict
    curves = {tag: points[-1][1] for tag, points in scalars(out / "tb").items()}
    parts = [ms for tag, ms in curves.items() if tag.startswith("profile/update_ms/")]
    assert len(parts) == 5 and sum(parts) == pytest.approx(curves["profile/ms/update"], rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_healthy_run_raises_no_alarm_and_keeps_its_weights(out, kind):
    def state(*more):
        site = Site(kind, out, *more, stop=30)
        site.plant("link", lambda h: h * F.softmax(mask(h, 1)))
        site.trainer.run()
        found = saved(site.trainer.updater)
        return {name: array.tobytes() for name, array in found.items() if array.dtype != object}

    assert state() == state(ProfileReport(), NonFiniteReport())
    assert not steps(out / "tb", "chainer_tb/non_finite")
