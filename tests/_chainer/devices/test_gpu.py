import chainer_tb

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest

from tests.support.events import read_events, scalars, steps, values
from tests.support.reported import written
from tests.support.training import Net, dataset, load, log_of, saved

pytestmark = pytest.mark.skipif(not chainer.backends.cuda.available, reason="needs CuPy and a GPU")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("kind", [chainer_tb.Image, chainer_tb.Histogram, chainer_tb.Audio])
def test_a_cupy_array_gives_what_a_numpy_array_gives(kind, dtype):
    data = np.random.RandomState(0).rand(2, 5000).astype(dtype)
    host, device = (written(kind(x)) for x in (data, chainer.backends.cuda.to_gpu(data)))
    assert (host.image, host.audio) == (device.image, device.audio)
    assert (host.histo.bucket, host.histo.bucket_limit) == (
        device.histo.bucket,
        device.histo.bucket_limit,
    )


def test_add_graph_leaves_the_model_and_cupys_random_state_as_they_were(out):
    cupy = chainer.backends.cuda.cupy

    class Noisy(chainer.Chain):
        def __init__(self):
            super().__init__()
            with self.init_scope():
                self.lazy, self.lstm = L.Linear(None, 3), L.LSTM(3, 3)
                self.norm = L.BatchNormalization(3)

        def __call__(self, x):
            with chainer.using_config("train", True):
                return F.gaussian(self.norm(self.lstm(self.lazy(x))), x)

    def outputs(is_logged):
        np.random.seed(0), cupy.random.seed(0)
        model, x = Noisy().to_device("@cupy:0"), cupy.eye(3, dtype=np.float32)
        if is_logged:
            with chainer_tb.SummaryWriter(out) as writer:
                writer.add_graph(model, x)
        return [each.tolist() for each in (model(x).array, model.norm.avg_mean)]

    assert outputs(True) == outputs(False) and any(event.graph_def for event in read_events(out))


def test_a_training_with_every_extension_resumes_exactly_and_has_the_same_weights(tmp_path):
    seen = []

    def hook(net, x, y):
        seen.append(float(net.l2.b.array.max()))
        chainer_tb.report({"b": chainer_tb.Histogram(net.l2.b)})

    def make(name, *more):
        np.random.seed(0)
        optimizer = chainer.optimizers.SGD().setup(L.Classifier(Net(hook)).to_device("@cupy:0"))
        batches = chainer.iterators.SerialIterator(dataset(), 2, shuffle=False)
        updater = chainer.training.StandardUpdater(batches, optimizer, device=0)
        usual = chainer.training.extensions.LogReport(), chainer.training.extensions.snapshot()
        out = str(tmp_path / name)
        return chainer.training.Trainer(updater, (3, "epoch"), out, [*usual, *more])

    def ours():
        names = "CSVReport ModelGraph NonFiniteReport ParameterHistograms ProfileReport"
        report = chainer_tb.TensorboardReport(triggers={"b": (3, "iteration")})
        statistics = chainer_tb.ObservationStatistics("main/loss", trigger=(2, "iteration"))
        return [report, statistics, *(getattr(chainer_tb, name)() for name in names.split())]

    def weights(trainer):
        model = trainer.updater.get_optimizer("main").target
        return {name: array.tolist() for name, array in saved(model).items()}

    plain, first = make("plain"), make("ours", *ours())
    plain.run(), first.run()
    resumed = load(make("ours", *ours()), 4)
    resumed.run()
    run = tmp_path / "ours" / "tb"
    assert weights(plain) == weights(first) == weights(resumed)
    curves, log = scalars(run), log_of(resumed)
    assert curves["main/loss"] == [(e["iteration"], np.float32(e["main/loss"])) for e in log]
    maxima = {step: value.histo.max for step, value in values(run, "b")}
    assert maxima == {step: seen[step - 1] for step in (3, 6, 9, 12)}
    assert steps(run, "main/predictor/l1/W/grad") == [4, 8, 12]
