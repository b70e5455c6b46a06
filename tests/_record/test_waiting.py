"""What waits while the disk is full, and a snapshot that is taken meanwhile."""

import contextlib
import json
import shutil

from chainer_tb import Embedding, SummaryWriter, TensorboardReport, Text, Writer

import pytest
from chainer.serializers import NpzDeserializer

from tests._chainer.test_failures import noise, quiet_log
from tests._record.values.test_embedding import listed
from tests.support import events
from tests.support.events import assert_exact, charts, scalars, steps
from tests.support.training import at, caught, disk_limit, make_trainer, reporter, saved, throw


@pytest.fixture(autouse=True)
def _retry_at_once(monkeypatch):
    """On a busy machine, a failure is slow enough to put off the next attempt."""
    monkeypatch.setattr("chainer_tb._record.attempts.Backoff.is_due", lambda self: True)


@contextlib.contextmanager
def full_disk():
    with caught() as messages, disk_limit() as limit:
        limit(0)
        yield
    assert len(messages) == 1


def test_everything_arrives_whole_and_in_order(out):
    with SummaryWriter(out) as writer:
        writer.add_scalar("x", 1, 1)
        with full_disk():
            writer.add_hparams({"lr": 3}, {"score": 1})
            for step in 2, 3:
                writer.add_text("text", "a", step)
                writer.add_scalars("pair", {"a": 1, "b": 2}, step)
                writer.add_embedding([[1, 2]], global_step=step)
    tags = [v.tag for e in events.read_events(out) for v in e.summary.value if e.step in (2, 3)]
    assert tags == ["text", "pair/a", "pair/b"] * 2 and steps(out, "score") == [0]
    assert json.loads((out / "config.json").read_text())["hparams"] == {"lr": 3}
    assert "pair" in charts(out) and len(listed(out)) == len(list(out.glob("embeddings/*"))) == 2


def test_automatic_steps_and_purge_step_wait_too(out):
    with SummaryWriter(out) as writer:
        for step in range(10):
            writer.add_scalar("x", 1, step)
            writer.add_scalar("automatic", 1)
    with full_disk():
        writer = SummaryWriter(out, purge_step=4)
        for step in 5, 6:
            writer.add_scalar("x", 2, step)
            writer.add_scalar("automatic", 2)
    writer.close()
    assert steps(out, "x") == [0, 1, 2, 3, 5, 6] and steps(out, "automatic") == list(range(6))


def test_a_new_start_keeps_its_place_among_the_writes_that_wait(out):
    writers = []
    with full_disk():
        for value, last in (1, 5), (2, 2):
            writers.append(Writer(out))
            for step in range(1, last + 1):
                writers[-1].write({"x": value}, step)
    writers[-1].close()
    assert scalars(out) == {"x": [(1, 2), (2, 2)]}


@pytest.mark.parametrize("is_restart", [False, True])
@pytest.mark.parametrize("full_from", [3, 4])
def test_a_writers_snapshot_takes_the_folder_to_its_moment(out, is_restart, full_from):
    def write(writer, steps, mark):
        for step in steps:
            writer.write({"x": mark, "z": Embedding([[mark, 0]])}, step)
            writer.write({"val": mark} if step % 3 == 0 else {}, step // 3)

    with Writer(out) as writer:
        write(writer, range(1, 12 if is_restart else 3), 1)
    with Writer(out) as writer:
        write(writer, range(3, full_from), 2)
        with full_disk():
            write(writer, range(full_from, 6), 2)
            snapshot = saved(writer)
        write(writer, range(6, 10), 2)
    for _ in range(2):
        with Writer(out) as writer:
            NpzDeserializer(snapshot).load(writer)
        assert scalars(out) == {"x": [(1, 1), (2, 1), (3, 2), (4, 2), (5, 2)], "val": [(1, 2)]}
        assert len(listed(out)) == 5


def job(out, stop, *more, mark=1):
    log, texts = quiet_log(), reporter(lambda i: {"text": Text(mark)})
    trainer = make_trainer(out, stop, log, TensorboardReport(), texts, log=None, seed=mark)
    for number, extension in enumerate(more):
        trainer.extend(extension, name=str(number))
    return trainer, log


@pytest.mark.parametrize("other_branch", [False, True])
def test_a_trainers_snapshot_keeps_the_values_that_waited(out, other_branch):
    snapshots = []
    with caught(), disk_limit() as limit:
        save = at(5, lambda: (snapshots.append(saved(trainer)), limit(None)))
        trainer, _ = job(out, 8, at(3, lambda: limit(0), priority=50), save)
        trainer.run()
    if other_branch:
        job(out, 8, mark=2)[0].run()
    for _ in range(2):
        trainer, log = job(out, 6, mark=3)
        NpzDeserializer(snapshots[0], strict=False).load(trainer)
        trainer.run()
        assert_exact(out / "tb", log.log)
        assert steps(out / "tb", "text") == ([1, 2, 6] if other_branch else [1, 2, 3, 4, 5, 6])


def test_a_roll_back_on_a_full_disk_does_not_stop_training(out):
    def roll_back():
        if snapshots:
            limit(0)
            NpzDeserializer(snapshots.pop(), strict=False).load(trainer)

    snapshots = []
    with caught(), disk_limit() as limit:
        save = at(2, lambda: snapshots.append(saved(trainer)))
        trainer, log = job(out, 8, save, at(5, roll_back), at(7, lambda: limit(None)))
        trainer.run()
    assert_exact(out / "tb", log.log)
    assert steps(out / "tb", "text") == list(range(1, 9))


@pytest.mark.parametrize("where", ["write_all", "replacing"])
def test_ctrl_c_loses_nothing_that_waited_and_begins_no_new_start(out, monkeypatch, where):
    with Writer(out) as writer:
        writer.write({"x": 1, "y": 1}, 1)
        writer.write({"x": 1, "y": 1}, 2)
        with full_disk():
            for step in 3, 4:
                writer.write({"x": 1, "y": 1}, step)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(f"chainer_tb._base.files.{where}", lambda *_: throw(KeyboardInterrupt))
            writer.write({"x": 1}, 5)
        with caught():
            writer.write({"x": 2, "y": 2}, 2)
    assert (steps(out, "x"), steps(out, "y")) == ([1, 2, 3, 4, 5, 2], [1, 2, 3, 4, 2])


def test_a_picture_that_never_fits_holds_up_no_other_value(out, capsys):
    with caught(), disk_limit() as limit, Writer(out) as writer:
        limit(100_000)
        for step in 1, 2, 3:
            writer.write({"big": noise(300), "x": 1, "small": noise(9)}, step)
            assert steps(out, "x")[-1] == steps(out, "small")[-1] == step
    assert capsys.readouterr().err.endswith("3 of 'big'\n")


@pytest.mark.parametrize("first", [{"settings": Text("a")}, {"z": Embedding([[1, 2]])}, {"n": 1}])
@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_folder_that_is_deleted_after_step_0_costs_one_warning(out, first, is_made_again):
    with caught() as messages, Writer(out) as writer:
        writer.write({**first, "kept": 1}, 0)
        shutil.rmtree(out)
        if is_made_again:
            out.mkdir()
        for step in 1, 2, 3:
            writer.write({"text": Text(step)}, step)
    assert (steps(out, "kept"), steps(out, "text")) == ([0], [1, 2, 3]) and not listed(out)
    assert len(messages) == 1 and "deleted" in messages[0]
