"""A value is logged as it was, and what we add leaves the model and the trainer as they were."""

import pickle
import random
import shutil

import chainer_tb
from chainer_tb import Histogram, SummaryWriter, TensorboardReport, Text, Writer

import chainer
import chainer.links as L
import numpy as np
import pytest
from chainer.serializers import load_npz, save_npz
from chainer.training import extensions, triggers

from tests.support.events import assert_exact, read_events, scalars, steps, values
from tests.support.training import (
    TrialPruned,
    caught,
    dataset,
    each_iteration,
    log_of,
    make_trainer,
    reporter,
    throw,
    train,
)


@pytest.mark.parametrize(
    ("trigger", "written", "copied"),
    [
        (None, range(1, 9), range(1, 9)),
        ((3, "iteration"), [3, 6], [3, 6]),
        ((1, "epoch"), [4, 8], [4, 8]),
        (triggers.ManualScheduleTrigger([2, 7], "iteration"), [2, 7], [2, 7]),
        (lambda trainer: trainer.updater.iteration == 5, [5], range(1, 9)),
    ],
)
def test_an_array_is_logged_as_reported_and_copied_only_if_needed(out, trigger, written, copied):
    seen, copies = [], []

    class Counted(np.ndarray):
        def copy(self):
            copies.append(len(seen))
            return np.array(self)

    def hook(net, x, y):
        seen.append(net.l2.b.array[0].item())
        bias = net.l2.b.array[:1]
        chainer_tb.report({"b": Histogram([bias.view(Counted)]), "first": bias.reshape(())})

    train(out, 8, TensorboardReport(triggers=trigger and {"*": trigger}), hook=hook)
    expected = [(step, seen[step - 1]) for step in written]
    assert [(step, value.histo.max) for step, value in values(out / "tb", "b")] == expected
    assert scalars(out / "tb")["first"] == expected and copies == list(copied)


class Tensor:
    """As much of PyTorch's as a writer needs."""

    def __init__(self, shape=()):
        self.shape, self.ndim, self.reshape = shape, len(shape), Tensor

    def item(self):
        return 0.5

    def numel(self):
        return 1


def test_a_tensor_of_another_library_is_a_number(out):
    with SummaryWriter(out) as writer:
        writer.add_scalar("a", Tensor(), 1)
        writer.add_scalars("b", {"c": Tensor((1,))}, 1)
        writer.add_hparams({"lr": Tensor()}, {"d": Tensor()})
    assert scalars(out) == {"a": [(1, 0.5)], "b/c": [(1, 0.5)], "d": [(0, 0.5)]}
    assert '"lr": 0.5' in (out / "config.json").read_text()


@pytest.mark.parametrize(("priority", "log"), [(150, 3), (50, 3), (50, 2)])
def test_the_score_that_a_trial_was_pruned_on_is_on_the_chart(out, priority, log):
    validate = each_iteration(lambda i: i == 3 and chainer.report({"val/loss": 0.75}), 300)
    prune = each_iteration(lambda i: i == 3 and throw(TrialPruned()), priority)
    trainer = make_trainer(out, 9, TensorboardReport(), validate, prune, log=log, snapshot=2)
    with pytest.raises(TrialPruned):
        trainer.run(show_loop_exception_msg=False)
    assert scalars(out / "tb")["val/loss"] == [(3, 0.75)]
    assert [entry["iteration"] for entry in log_of(trainer)] == [log] * (priority < 100)
    assert_exact(out / "tb", log_of(train(out, 6, resume=2, log=log)))


def test_a_snapshot_that_is_newer_than_its_events_says_which_steps_are_missing(tmp_path):
    def job(folder, stop, **options):
        texts = reporter(lambda i: {"seen": Text(i)})
        return train(tmp_path / folder, stop, TensorboardReport(), texts, snapshot=2, **options)

    job("job", 4)
    shutil.copytree(tmp_path / "job", tmp_path / "copy")
    job("job", 8, resume=4)
    for folder in "copy", "new":
        (tmp_path / folder).mkdir(exist_ok=True)
        shutil.copy(tmp_path / "job" / "snapshot_iter_8", tmp_path / folder)
    with caught() as messages:
        job("new", 9, resume=8)
        log = log_of(job("copy", 9, resume=8))
    assert len(messages) == 1 and "steps 5 to 8 of 'seen' are missing" in messages[0]
    assert_exact(tmp_path / "copy" / "tb", log)


def test_a_writers_snapshot_says_so_too(tmp_path):
    with Writer(tmp_path / "job") as writer:
        for step in 1, 2, 3:
            writer.write({"loss": 1}, step)
            if step == 1:
                shutil.copytree(tmp_path / "job", tmp_path / "copy")
        save_npz(str(tmp_path / "writer.npz"), writer)
    with caught() as messages, Writer(tmp_path / "copy") as writer:
        load_npz(str(tmp_path / "writer.npz"), writer)
    assert len(messages) == 1 and "steps 2 to 3 of 'loss' are missing" in messages[0]


def test_add_graph_leaves_arrays_and_generators_as_they_were(out):
    class Model(chainer.Chain):
        def __init__(self):
            super().__init__()
            self.generators = [np.random.RandomState(0), random.Random(0)]
            self.add_persistent("mean", np.zeros(3, np.float32))
            with self.init_scope():
                self.norm, self.linear = L.BatchNormalization(3), L.Linear(3, 3, initialW=2)

        def __call__(self, x):
            self.mean += self.generators[0].rand() + self.generators[1].random() + np.random.rand()
            self.linear.W.array /= 2
            with chainer.using_config("train", True):
                return self.linear(self.norm(x + self.mean))

    def state(is_logged):
        np.random.seed(0)
        model, x = Model(), np.eye(3, dtype=np.float32)
        if is_logged:
            with SummaryWriter(out) as writer:
                writer.add_graph(model, x)
        arrays = model(x).array, model.mean, model.norm.avg_mean, model.norm.avg_var
        return [array.tolist() for array in arrays]

    assert state(True) == state(False) and any(event.graph_def for event in read_events(out))


EXTENSIONS = {
    "TensorboardReport": lambda: TensorboardReport(
        "main/*", triggers={Text: (2, "iteration")}, hparams={"a": 1}, tensorboard_out="other"
    ),
    "one key": lambda: TensorboardReport("main/loss", tensorboard_out="other"),
    "ForwardLog": lambda: chainer_tb.ForwardLog(len),
    "ObservationStatistics": lambda: chainer_tb.ObservationStatistics("main/loss"),
    "CSVReport": chainer_tb.CSVReport,
    "ModelGraph": chainer_tb.ModelGraph,
    "NonFiniteReport": chainer_tb.NonFiniteReport,
    "ParameterHistograms": chainer_tb.ParameterHistograms,
    "ProfileReport": chainer_tb.ProfileReport,
}


def fail_at_5(trainer):
    if trainer.updater.iteration == 5:
        raise KeyError


@pytest.mark.parametrize("name", EXTENSIONS)
@pytest.mark.parametrize("crashes", [False, True])
def test_a_trainer_pickles_before_and_after_training(out, name, crashes):
    optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(None, 2)))
    batches = chainer.iterators.SerialIterator(dataset(), 2)
    more = [extensions.LogReport(trigger=(2, "iteration")), TensorboardReport(), EXTENSIONS[name]()]
    updater = chainer.training.StandardUpdater(batches, optimizer)
    trainer = chainer.training.Trainer(updater, (8, "iteration"), str(out), more)
    if crashes:
        trainer.extend(fail_at_5)
    trainer = pickle.loads(pickle.dumps(trainer))
    # A Reporter knows its observers by their ids, which a pickle does not keep.
    trainer.reporter.add_observer("main", trainer.updater.get_optimizer("main").target)
    if crashes:
        with pytest.raises(KeyError):
            trainer.run(show_loop_exception_msg=False)
    else:
        trainer.run()
    twin = pickle.loads(pickle.dumps(trainer))
    assert log_of(twin) == log_of(trainer)
    if crashes:
        twin.reporter.add_observer("main", twin.updater.get_optimizer("main").target)
        twin.run()
    assert steps(out / "tb", "main/loss") == [2, 4, 6, 8]
