"""Who holds a folder in one process."""

import json
import os
import threading

from chainer_tb import Embedding, SummaryWriter, TensorboardReport, Text, Writer, compare

import chainer
import pytest

from tests.support.children import python
from tests.support.events import assert_exact, charts, event_files, scalars, steps
from tests.support.training import at, caught, in_child, log_of, make_trainer, train


def add(writer, key, value, step):
    if isinstance(writer, Writer):
        writer.write({key: value}, step)
    else:
        writer.add_scalar(key, value, step)


@pytest.mark.parametrize("first", [Writer, SummaryWriter])
@pytest.mark.parametrize("second", [Writer, SummaryWriter])
@pytest.mark.parametrize("origin", [0, 1])
def test_a_notebook_cell_that_is_run_twice_replaces_its_first_run(out, first, second, origin):
    for kind, count in (first, 9), (second, 3):
        writer = kind(out)
        for step in range(origin, origin + count):
            add(writer, "loss", count, step)
            if step == 5:
                add(writer, "val", count, 1)
    assert scalars(out) == {"loss": [(origin + step, 3) for step in range(3)]}


def test_the_second_writer_brings_its_own_hyperparameters_and_charts(out):
    writers = []
    for name in "ab":
        writers.append(Writer(out, hparams={name: 1}, charts={name: "x"}))
        writers[-1].write({"x": 1}, 1)
    assert json.loads((out / "config.json").read_text())["hparams"] == {"b": 1}
    assert charts(out) == {"b": ["x$"]}


def test_two_names_for_one_folder_share_it(out, tmp_path):
    out.mkdir()
    (tmp_path / "link").symlink_to(out)
    with Writer(out) as first, Writer(tmp_path / "link") as second:
        first.write({"a": 1}, 1)
        second.write({"b": 1}, 1)
    assert scalars(out).keys() == {"a", "b"}


def test_a_writer_for_each_epoch_beside_one_that_stays_open(out):
    with Writer(out) as main:
        for step in range(1, 13):
            main.write({"loss": 1}, step)
            if step % 4 == 0:
                with SummaryWriter(out) as writer:
                    writer.add_scalar("val", 1, step // 4)
    assert (steps(out, "loss"), steps(out, "val")) == (list(range(1, 13)), [1, 2, 3])


@pytest.mark.parametrize("kind", [Writer, SummaryWriter])
@pytest.mark.parametrize("made_by", ["each thread", "the main thread"])
def test_threads_side_by_side_do_not_remove_each_others_points(out, kind, made_by):
    def work(number, writer):
        writer = writer or kind(out)
        for step in 1, 2, 3:
            add(writer, "reward", number, step)
        has_written.release()
        may_end.wait()
        writer.close()

    has_written, may_end, threads = threading.Semaphore(0), threading.Event(), []
    with caught():
        for number in range(3):
            writer = kind(out) if made_by == "the main thread" else None
            threads.append(threading.Thread(target=work, args=(number, writer)))
            threads[-1].start()
            has_written.acquire()
        may_end.set()
        for thread in threads:
            thread.join()
    assert scalars(out) == {"reward": [(step, n) for n in range(3) for step in (1, 2, 3)]}


def test_a_writer_for_each_epoch_continues_one_file_and_reads_none(out, monkeypatch):
    opened, open_path = [], type(out).open
    for epoch in range(5):
        with Writer(out, hparams={"a": 1}) as writer:
            writer.write({"train/loss": 1, "test/loss": 1}, epoch + 1)
        monkeypatch.setattr(
            type(out), "open", lambda path, *a, **k: opened.append(path) or open_path(path, *a, **k)
        )
    _, history = event_files(out)
    assert history not in opened and steps(out, "train/loss") == [1, 2, 3, 4, 5]
    assert steps(out, "custom_scalars__config__") == [0]


def test_a_writer_sees_what_another_process_wrote_since_the_last_one(out):
    def write(first, last):
        with Writer(out) as writer:
            for step in range(first, last + 1):
                writer.write({"x": first}, step)

    write(1, 2)
    in_child(lambda: write(3, 6))
    write(5, 5)
    assert scalars(out) == {"x": [(1, 1), (2, 1), (3, 3), (4, 3), (5, 5)]}


def test_a_writer_does_not_append_to_a_hard_linked_file(out, tmp_path):
    for step in 1, 2:
        with Writer(out) as writer:
            writer.write({"x": 1}, step)
        if step == 1:
            os.link(event_files(out)[0], tmp_path / "copy.tfevents")
    assert (steps(tmp_path, "x"), steps(out, "x")) == ([1], [1, 2])


@pytest.mark.parametrize("kind", [Writer, SummaryWriter])
@pytest.mark.parametrize("moment", ["before", "before, and written to", "in initialize"])
def test_a_writer_on_the_reports_folder_is_refused_before_training(out, kind, moment, monkeypatch):
    def make(trainer=None):
        writers.append(kind(out / "tb"))

    monkeypatch.setattr("time.sleep", lambda _: None)
    writers, trainer = [], make_trainer(out, 4, TensorboardReport())
    if moment == "in initialize":
        late = chainer.training.make_extension(priority=-999, initializer=make)
        trainer.extend(late(lambda trainer: None))
    else:
        make()
    if moment == "before, and written to":
        add(writers[0], "own", 1, 1)
    with pytest.raises(RuntimeError, match=r"Close the writer .* another folder"):
        trainer.run(show_loop_exception_msg=False)
    assert trainer.updater.iteration == 0
    writers[0].close()
    assert_exact(out / "tb", log_of(train(out, 2)))


def test_a_writer_that_is_made_during_training_waits_for_its_end(out):
    def make():
        writers.append(SummaryWriter(out / "tb"))
        writers[0].add_text("note", "early", 1)

    writers = []
    with caught() as messages:
        trainer = train(out, 4, TensorboardReport(), at(2, make))
    assert len(messages) == 1 and "another folder" in messages[0]
    assert not steps(out / "tb", "note")
    writers[0].close()
    assert steps(out / "tb", "note") == [1]
    assert_exact(out / "tb", log_of(trainer))


def test_a_writer_that_is_only_garbage_is_no_conflict(out):
    cycle = [Writer(out / "tb")]
    cycle.append(cycle)
    del cycle
    trainer = train(out, 2)
    with Writer(out / "tb") as writer:
        writer.write({"note": Text("after training")}, 1)
    assert_exact(out / "tb", log_of(trainer))


def test_a_worker_that_is_forked_before_the_first_use_of_a_writer_knows_of_the_fork(out):
    code = f"""import chainer_tb, os, time
reader, writer = os.pipe()
if os.fork() == 0:
    os.read(reader, 1)
    time.sleep = lambda seconds: None
    chainer_tb.SummaryWriter({str(out)!r}).add_scalar("child", 1, 1)
    os._exit(0)
with chainer_tb.SummaryWriter({str(out)!r}) as parent:
    parent.add_scalar("parent", 1, 1)
    os.write(writer, b".")
    os.wait()
"""
    python("-c", code)
    assert [list(scalars(run)) for run in (out, *out.glob("process-*"))] == [["parent"], ["child"]]


def test_a_scripts_exit_handler_runs_before_ours_though_it_was_registered_before_any_writer(out):
    code = f"""import atexit, chainer_tb
atexit.register(lambda: writer.write({{"x": 1}}, 3))
writer = chainer_tb.Writer({str(out)!r})
for step in 1, 2:
    writer.write({{"x": 1}}, step)
"""
    python("-c", code)
    assert list(compare(out, "x", direction="max").loc[0, ["status", "last_step"]]) == [
        "finished",
        3,
    ]


def test_a_writer_for_each_epoch_that_repeats_values_at_step_0_rewrites_only_a_change(out):
    sizes = []
    for epoch, count in enumerate([5, 5, 5, 6, 6], 1):
        with Writer(out) as writer:
            writer.write({"parameters": count, "settings": Text("a")}, 0)
            writer.write({"loss": 1}, epoch)
        assert scalars(out)["parameters"] == [(0, count)] and steps(out, "settings") == [0]
        sizes.append(len(event_files(out)))
    assert sizes[0] == sizes[2] < sizes[3] == sizes[4]


@pytest.mark.parametrize("origin", [0, 1])
@pytest.mark.parametrize("has_own_process", [False, True])
def test_a_batch_index_with_a_writer_for_each_epoch_keeps_the_other_keys(
    out, origin, has_own_process
):
    def epoch(number):
        with Writer(out) as writer:
            for batch in range(origin, origin + 9):
                writer.write({"loss": number}, batch)
            writer.write({"val/accuracy": number}, number)
            writer.write({"sample": Text(number), "z": Embedding([[number]])}, number)

    for number in range(origin, origin + 4):
        in_child(lambda n=number: epoch(n)) if has_own_process else epoch(number)
        epochs = list(range(origin, number + 1))
        assert scalars(out)["val/accuracy"] == list(zip(epochs, epochs))
        assert steps(out, "sample") == epochs
        assert (out / "projector_config.pbtxt").read_text().count("z:") == len(epochs)
        assert scalars(out)["loss"] == [(origin + batch, number) for batch in range(9)]
