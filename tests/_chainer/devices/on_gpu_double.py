"""test_gpu_double.py runs these. The model is on GPU 1, while GPU 0 is the current device."""

import collections

import chainer_tb
from chainer_tb import NonFiniteReport, ProfileReport, TensorboardReport

import chainer
import chainer.functions as F
import chainer.links as L
import cupy
import numpy as np
import pytest
from chainer.backends import cuda
from chainer.training import extensions

from tests.support.events import read_events, scalars, steps, values
from tests.support.reported import written
from tests.support.training import at, caught, each_iteration, in_child, load, saved

RANDOM = np.random.RandomState(0)


@pytest.fixture(autouse=True)
def _fresh_devices():
    vars(cupy.state).update(pid=None, has_default_pool=True, pool=collections.Counter())
    cupy.stats.clear()
    cupy.reduced.clear()


class Model(chainer.Chain):
    """Its first weight is too large for one stage of a reduction."""

    def __init__(self, hook):
        super().__init__()
        self.hook = hook
        with self.init_scope():
            self.l1, self.l2 = L.Linear(70, 71), L.Linear(71, 2)

    def __call__(self, x, t):
        h = F.relu(self.l1(x))
        loss = F.mean_squared_error(self.l2(self.hook(h)), t)
        chainer.report({"loss": loss}, self)
        return loss


def make(out, *more, device=1, hook=lambda h: h, stop=12, x=None, **options):
    """An epoch has 6 iterations."""
    np.random.seed(0)
    x = np.random.rand(12, 70).astype(np.float32) if x is None else x
    model = Model(hook)
    if device >= 0:
        model.to_device(f"@cupy:{device}")
    batches = chainer.iterators.SerialIterator([(row, row[:2]) for row in x], 2)
    optimizer = chainer.optimizers.SGD().setup(model)
    updater = chainer.training.StandardUpdater(batches, optimizer, device=device)
    all_of_them = [extensions.LogReport(), TensorboardReport(**options), *more]
    return chainer.training.Trainer(updater, (stop, "iteration"), str(out), all_of_them)


def every_extension():
    return [
        chainer_tb.ParameterHistograms(),
        chainer_tb.ModelGraph(),
        chainer_tb.ObservationStatistics("main/loss"),
        chainer_tb.CSVReport(),
        chainer_tb.ForwardLog(lambda entry: None),
        ProfileReport(),
        NonFiniteReport(),
    ]


def weights(trainer):
    return {name: array.tobytes() for name, array in saved(trainer.updater).items() if array.ndim}


def test_every_extension_gives_what_it_gives_on_the_cpu_and_changes_no_weight(tmp_path):
    trainers = [make(tmp_path / "plain")]
    trainers += [make(tmp_path / str(n), *every_extension(), device=n) for n in (-1, 1)]
    for trainer in trainers:
        np.random.seed(0)
        trainer.run()
    assert weights(trainers[0]) == weights(trainers[2])
    host, gpu = (scalars(tmp_path / name / "tb") for name in ("-1", "1"))
    assert {*gpu} - {*host} == {"profile/memory/cupy_pool_mb", "profile/memory/cupy_used_mb"}
    for tag in (tag for tag in host if tag.startswith("main/")):
        assert np.array(gpu[tag]) == pytest.approx(np.array(host[tag]), rel=1e-4), tag
    assert any(event.graph_def for event in read_events(tmp_path / "1" / "tb"))
    assert 0 < max(cupy.reduced) <= 4096


def test_a_resume_keeps_the_statistics_that_waited_on_the_gpu(out):
    curves = []
    for resume in (None, 4):
        statistics = chainer_tb.ObservationStatistics("main/loss")
        trainer = make(out, statistics, stop=6)
        trainer.extend(extensions.snapshot(), trigger=(4, "iteration"))
        (load(trainer, resume) if resume else trainer).run()
        curves.append(scalars(out / "tb")["main/loss/std"])
    assert curves[0] == curves[1]


def kinds(put):
    def rand(*shape):
        return put(np.random.RandomState(0).rand(*shape).astype(np.float32))

    def whole(*shape):
        return put(np.random.RandomState(0).randint(0, 2, shape).astype(np.int32))

    return {
        "number": rand(1).reshape(()),
        "variable": chainer.Variable(rand(1).reshape(())),
        "image": chainer_tb.Image(rand(4, 3, 8, 8), mean=rand(3), std=rand(3), value_range=(0, 2)),
        "boxes": chainer_tb.Image(rand(3, 8, 8), boxes=rand(2, 4), overlay=whole(8, 8)),
        "pictures": chainer_tb.Image([rand(3, 8, 8), rand(3, 4, 6)]),
        "histogram": chainer_tb.Histogram(rand(2, 5000)),
        "halves": chainer_tb.Histogram(put(np.float16([1, np.inf, np.nan, 2] * 2000))),
        "counts": chainer_tb.Histogram(counts=whole(3), edges=put(np.arange(4.0))),
        "audio": chainer_tb.Audio(rand(2, 500)),
        "video": chainer_tb.Video(rand(2, 3, 8, 8)),
        "mesh": chainer_tb.Mesh(rand(3, 3), faces=whole(1, 3), colors=whole(3, 3)),
        "curve": chainer_tb.PRCurve(whole(50), rand(50)),
    }


@pytest.mark.parametrize("name", kinds(np.asarray))
def test_each_kind_of_value_gives_what_it_gives_on_the_cpu(name):
    tag = "key_VERTEX" if name == "mesh" else "key"
    host, gpu = (
        written(kinds(put)[name], tag) for put in (np.asarray, lambda x: cuda.to_gpu(x, 1))
    )
    for proto in host, gpu:
        if proto.HasField("histo"):
            proto.histo.sum, proto.histo.sum_squares = np.float16([proto.histo.sum, 0])
    assert host == gpu and max(cupy.reduced, default=0) <= 4096


def test_the_writers_take_arrays_links_and_graphs_of_a_gpu(out):
    model, x = make(out).updater.get_optimizer("main").target, cuda.to_gpu(RANDOM.rand(2, 70), 1)
    with x.device:
        x = x.astype(np.float32)
        loss = model(x, x[:, :2])
        model.cleargrads()
        loss.backward()
        labels = cupy.arange(2)
    with chainer_tb.Writer(out) as writer:
        writer.write({"loss": loss, "net": model, "z": chainer_tb.Embedding(x, labels)}, 1)
    with chainer_tb.SummaryWriter(out / "x") as writer:
        writer.add_scalar("loss", loss, labels[1])
        writer.add_histogram("x", x, 1, bins=cuda.to_gpu(np.linspace(0, 1, 5), 1))
        writer.add_all_parameter_histograms([loss], 1)
        writer.add_graph([loss])
    assert scalars(out)["loss"] == scalars(out / "x")["loss"] == [(1, float(loss.array))]
    assert steps(out, "net/l1/W/grad") == steps(out / "x", "x") == [1]
    assert len(list(out.glob("embeddings/*"))) == 1


def transfers_by_iteration(out, *more, **options):
    counts = [0]
    make(
        out, *more, each_iteration(lambda _: counts.append(cupy.stats["transfer"]), -999), **options
    ).run()
    return list(np.diff(counts))


def test_an_iteration_with_nothing_to_write_makes_no_transfer(out):
    def report(h):
        chainer_tb.report({"h": chainer_tb.Histogram(h), "picture": chainer_tb.Image(F.relu(-h))})
        return h

    options = {"hook": report, "triggers": {"*": (1, "epoch")}}
    counts = transfers_by_iteration(out, *every_extension()[:-1], **options)
    assert counts[:5] == [0] * 5 and counts[6] > 0
    assert counts[7:11] == [0] * 4 and steps(out / "tb", "h") == [6, 12]


def test_non_finite_report_makes_one_small_transfer_an_iteration(out):
    assert transfers_by_iteration(out, NonFiniteReport())[1:] == [1] * 11
    assert cupy.stats["bytes"] < 12 * 500 and not cupy.stats["synchronize1"]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [(lambda h: F.log(h * 0), "Log in main made"), (lambda h: F.sqrt(h * 0), "Sqrt in main made")],
)
def test_the_function_that_made_a_nan(out, harm, cause):
    with caught() as messages:
        make(out, NonFiniteReport(), hook=harm).run()
    assert len(messages) == 1 and messages[0].startswith(cause)


def test_the_example_that_held_a_nan(out):
    x = np.ones((12, 70), np.float32)
    x[7, 3] = np.nan
    with caught() as messages:
        make(out, NonFiniteReport(), x=x).run()
    assert len(messages) == 1 and "in the example at index 7 of the dataset" in messages[0]


def test_only_traced_updates_wait_and_only_for_the_models_gpu(out):
    waits = []
    make(out, ProfileReport(), at(5, lambda: waits.append(cupy.stats["synchronize1"]))).run()
    assert waits == [cupy.stats["synchronize1"]] and waits[0] and not cupy.stats["synchronize0"]
    size = scalars(out / "tb")["profile/memory/cupy_pool_mb"][-1][1]
    assert size == pytest.approx(cupy.state.pool[1] / 1e6, rel=0.01)


def test_a_pool_of_the_scripts_own_has_no_curve_but_the_waiting_stays(out):
    cupy.state.has_default_pool = False
    make(out, ProfileReport()).run()
    assert cupy.stats["synchronize1"] and not steps(out / "tb", "profile/memory/cupy_pool_mb")
    assert len(values(out / "tb", "profile/links")) >= 1


def test_nothing_initialises_cuda_before_the_first_update_may_fork(out):
    """MultiprocessParallelUpdater keeps the model on the host until it has forked."""
    trainer = make(out, device=-1, stop=2)
    for extension in every_extension():
        trainer.extend(extension, call_before_training=True)
    update, forks = trainer.updater.update_core, []
    trainer.updater.update_core = lambda: (forks.append(in_child(cupy.cuda.Device)), update())
    trainer.run()
    assert forks == [False, False] and cupy.state.pid is None


def test_add_graph_leaves_the_arrays_and_cupys_random_state_as_they_were(out):
    def noise(h):
        model.l2.b.array[...] = cupy.random.rand(2)
        return h

    model, expected = Model(noise).to_device("@cupy:1"), np.random.RandomState(0).rand(2)
    with cupy.cuda.Device(1), chainer_tb.SummaryWriter(out) as writer:
        cupy.random._generator._random_states.clear()
        drawn, x = [cupy.random.rand(1)], cupy.asarray(np.ones((1, 70), np.float32))
        writer.add_graph(model, (x, x[:, :2]))
        drawn.append(cupy.random.rand(1))
        assert [each.get()[0] for each in drawn] == pytest.approx(expected)
        assert not model.l2.b.array.get().any()
    assert any(event.graph_def for event in read_events(out))


def test_a_reported_array_is_copied_on_its_device(out):
    def hook(h):
        array = cupy.asarray(np.ones(3, np.float32))
        chainer_tb.report({"ones": chainer_tb.Histogram(array)})
        array[...] = 5
        return h

    make(out, hook=hook, stop=2).run()
    assert [value.histo.max for _, value in values(out / "tb", "ones")] == [1, 1]


def test_learning_report_finds_a_fault_and_transfers_only_in_traced_updates(out):
    with caught() as messages:
        counts = transfers_by_iteration(
            out, chainer_tb.LearningReport(), hook=lambda h: h.array, stop=24
        )
    assert len(messages) == 1 and messages[0].startswith("No gradient reaches main/l1")
    assert counts[7:11] == [0] * 4
