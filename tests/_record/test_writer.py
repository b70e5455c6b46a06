import argparse
import fcntl
import json
import os
import shutil
import signal
import sys
import threading

from chainer_tb import ChainerTBWarning, Embedding, Image, TensorboardReport, Text, Writer

import chainer
import numpy as np
import pytest
from chainer.serializers import load_npz, save_npz

from tests._record.values.test_embedding import listed
from tests.support import events
from tests.support.children import python
from tests.support.events import charts, scalars, steps, tree, values
from tests.support.training import (
    Net,
    before_our_line,
    caught,
    disk_limit,
    in_child,
    log_of,
    sigkill,
    throw,
    train,
)


def test_numbers_variables_kinds_and_links(out):
    net = Net()
    loss = chainer.functions.sum(net(np.ones((1, 3), np.float32)))
    net.cleargrads()
    loss.backward()
    with Writer(out, hparams=argparse.Namespace(lr=0.5), charts={"mine": "*loss"}) as writer:
        given = {"train/loss": loss, "test/loss": np.float16(2), "lazy": lambda: 3, 4: True}
        writer.write({**given, "picture": Image(np.eye(2)), "net": net}, np.int32(7))
    curves = {tag: value for tag, ((_, value),) in scalars(out).items()}
    assert [curves[str(key)] for key in given] == [loss.array, 2, 3, 1]
    assert curves["net/l1/W/grad/norm"] == pytest.approx(np.linalg.norm(net.l1.W.grad))
    assert values(out, "net/l2/W/data")[0][1].histo.num == 10 and steps(out, "picture") == [7]
    assert charts(out).keys() == {"loss", "mine"}
    assert json.loads((out / "config.json").read_text())["hparams"] == {"lr": 0.5}


def test_each_key_has_its_own_axis_and_a_step_that_does_not_rise_is_kept(out):
    with caught() as messages, Writer(out) as writer:
        for key, step in [("a", 100), ("b", 1), ("a", 100), ("a", 3), ("b", 2)]:
            writer.write({key: 1}, step)
    assert (steps(out, "a"), steps(out, "b")) == ([100, 100, 3], [1, 2])
    assert len(messages) == 1 and "'a'" in messages[0]


def test_making_one_changes_nothing(out):
    with Writer(out / "new"):
        pass
    assert not out.exists()
    train(out, 3)
    before = tree(out)
    writer = Writer(out / "tb", hparams={"a": 1})
    assert tree(out) == before
    with pytest.raises(KeyError), writer:
        raise KeyError
    assert tree(out) == before


def test_disabled_it_reads_and_writes_nothing(out, tmp_path):
    with Writer(out, enabled=False) as writer:
        writer.write({"x": Image(pytest.fail)}, 0)
        save_npz(str(tmp_path / "saved"), writer)
        load_npz(str(tmp_path / "saved"), writer)
    assert not out.exists()


@pytest.mark.parametrize(
    ("action", "error", "hint"),
    [
        (lambda out: Writer("gs://bucket/run"), ValueError, "local folder"),
        (lambda out: Writer(None), TypeError, "must be a path"),
        (lambda out: Writer(f"{__file__}/tb"), OSError, "choose another path"),
        (lambda out: Writer(out, hparams=[1]), TypeError, "Namespace"),
        (lambda out: Writer(out, charts=["a"]), TypeError, "title"),
        (lambda out: Writer(out, enabled="no"), TypeError, "True or False"),
        (lambda out: Writer(out).write("loss", 1), TypeError, "dict"),
        *[
            (lambda out, step=step: Writer(out).write({}, step), ValueError, "whole number")
            for step in (None, -1, 0.5, "1", 2**63)
        ],
    ],
)
def test_a_wrong_argument_raises_at_once(out, action, error, hint):
    with pytest.raises(error, match=hint):
        action(out)
    assert not out.exists()


def test_a_bad_value_costs_one_warning(out):
    with caught() as messages, Writer(out) as writer:
        for step in range(3):
            writer.write({"bad": "text", "good": step}, step)
    assert len(messages) == 1 and "'bad'" in messages[0] and steps(out, "good") == [0, 1, 2]


@pytest.mark.parametrize("full_from", [0, 2])
@pytest.mark.parametrize("is_restart", [False, True])
def test_a_full_disk_costs_one_warning_and_no_point(out, full_from, is_restart):
    with Writer(out) as writer:
        for step in range(9 * is_restart):
            writer.write({"x": -1, "text": Text("old")}, step + 1)
    with caught() as messages, disk_limit() as limit, Writer(out, hparams={"a": 1}) as writer:
        for step in range(6):
            limit(0 if full_from <= step < 4 else None)
            writer.write({"x": step, "text": Text(step)}, step + 1)
    assert len(messages) == 1 and str(out) in messages[0]
    assert scalars(out) == {"x": [(step + 1, step) for step in range(6)]}
    assert steps(out, "text") == [1, 2, 3, 4, 5, 6]


def test_a_killed_loop_loses_nothing(out):
    def loop():
        writer = Writer(out)
        for step in range(3):
            writer.write({"x": step, "picture": Image(np.eye(99))}, step)
        sigkill()

    assert in_child(loop)
    assert steps(out, "x") == steps(out, "picture") == [0, 1, 2]


@pytest.mark.parametrize(("last", "ended"), [("pass", "finished"), ("1 / 0", "failed")])
def test_a_loop_that_never_closes_is_closed_at_exit(out, last, ended):
    code = f"import chainer_tb; w = chainer_tb.Writer({str(out)!r}); w.write({{'x': 1}}, 0); {last}"
    python("-c", code, check=False)
    assert json.loads((out / "status.chainer_tb.json").read_text())["ended"] == ended


def test_threads_share_a_writer(out):
    def work(name):
        for step in range(300):
            writer.write({name: step, f"{name}/text": Text(step)}, step)

    with Writer(out) as writer:
        threads = [threading.Thread(target=work, args=[name]) for name in "abcd"]
        for method in ("start", "join"):
            for thread in threads:
                getattr(thread, method)()
    assert scalars(out) == {name: [(i, i) for i in range(300)] for name in "abcd"}
    assert steps(out, "d/text") == list(range(300))


@pytest.mark.parametrize("is_open", [True, False])
def test_a_forked_child_writes_a_run_of_its_own(out, is_open):
    def child():
        before = tree(out)
        with caught() as messages, writer:
            for step in (5, 6):
                writer.write({"x": -1}, step)
            writer.flush()
        assert not messages and before.items() <= tree(out).items()

    with Writer(out, hparams={"lr": 1}) as writer:
        if is_open:
            writer.write({"x": 1}, 1)
        in_child(child)
        in_child(writer.close)
        writer.write({"x": 2}, 2)
    assert steps(out, "x") == [1] * is_open + [2]
    (own,) = out.glob("process-*")
    assert steps(own, "x") == [5, 6]
    assert json.loads((own / "config.json").read_text())["hparams"] == {"lr": 1}


def test_a_writer_of_another_process_is_refused(out, monkeypatch):
    def intrude():
        with pytest.raises(RuntimeError, match="Another run"):
            Writer(out)

    monkeypatch.setattr("time.sleep", lambda _: None)
    with Writer(out) as writer:
        writer.write({"x": 1}, 1)
        in_child(intrude)
    with Writer(out) as early, (out / ".chainer_tb.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # As another process would, after `early` was made.
        with pytest.raises(RuntimeError, match="Another run"):
            early.write({"x": 0}, 0)
    assert scalars(out) == {"x": [(1, 1)]}


class Checkpoint:
    def __init__(self, writer):
        self.writer, self.step = writer, 0

    def serialize(self, serializer):
        self.step = serializer("step", self.step)
        self.writer.serialize(serializer["writer"])


def leg(out, mark, stop, resume=None):
    with Writer(out / "tb") as writer:
        checkpoint = Checkpoint(writer)
        if resume:
            load_npz(str(out / resume), checkpoint)
        writer.write({"settings": Text(mark), "size": mark}, 0)
        while checkpoint.step < stop:
            checkpoint.step += 1
            writer.write({"x": mark, "z": Embedding([[mark, 0]])}, checkpoint.step)
            save_npz(str(out / f"{mark}-{checkpoint.step}"), checkpoint)
    assert steps(out / "tb", "settings") == [0] and scalars(out / "tb")["size"] == [(0, mark)]
    marks = [value for _, value in scalars(out / "tb")["x"]]
    assert [np.loadtxt(out / "tb" / each.tensor_path)[0] for each in listed(out / "tb")] == marks
    return marks


def test_a_snapshot_brings_back_any_branch(out):
    assert leg(out, 1, 4) == [1, 1, 1, 1]
    assert leg(out, 2, 3, "1-2") == [1, 1, 2]
    assert leg(out, 3, 5, "1-4") == [1, 1, 1, 1, 3]
    assert leg(out, 4, 3, "2-3") == [1, 1, 2]
    assert leg(out, 5, 1) == [5]


def test_loading_alone_takes_the_folder_back(out, tmp_path):
    with Writer(out) as writer:
        writer.write({"x": 1}, 1)
        save_npz(str(tmp_path / "saved"), writer)
        writer.write({"x": 2, "y": 2}, 2)
    with Writer(out) as writer:
        load_npz(str(tmp_path / "saved"), writer)
    assert scalars(out) == {"x": [(1, 1)]}


def test_a_snapshot_from_before_the_first_step_still_resumes_by_step(out, tmp_path):
    with Writer(out) as writer:
        writer.write({"x": 1}, 1)
        writer.write({"x": 1, "stale": 1}, 2)
    with Writer(out) as writer:
        save_npz(str(tmp_path / "saved"), writer)
    with Writer(out) as writer:
        load_npz(str(tmp_path / "saved"), writer)
        writer.write({"x": 2}, 1)
    assert scalars(out) == {"x": [(1, 2)]}


def test_a_test_score_joins_a_finished_trainers_run(out):
    report = TensorboardReport(hparams={"a": 1}, charts={"mine": ["epoch"]})
    log = log_of(train(out, 4, report, validate=True, snapshot=4))
    config = {path: content for path, content in tree(out).items() if "config" in path.name}
    for score in (0.25, 0.5):
        with Writer(out / "tb") as writer:
            writer.write({"test/main/accuracy": score}, 4)
    assert scalars(out / "tb") == {**events.curves_of(log), "test/main/accuracy": [(4, 0.5)]}
    assert len(config) == 2 and config.items() <= tree(out).items()
    assert len(charts(out / "tb")["accuracy"]) == 3 and "mine" in charts(out / "tb")


def test_a_deleted_folder_gets_its_points_back(out):
    with pytest.warns(ChainerTBWarning, match="deleted"), Writer(out) as writer:
        writer.write({"x": 1}, 1)
        shutil.rmtree(out)
        writer.write({"x": 2}, 2)
    assert steps(out, "x") == [1, 2]


@pytest.mark.parametrize("action", ["Ctrl-C", "save and write"])
def test_a_signal_before_any_line_of_a_write(tmp_path, action):
    def handle(number, frame):
        if action == "Ctrl-C":
            throw(KeyboardInterrupt)
        save_npz(str(out / "saved"), writer)
        writer.write({"signal": 1}, 2)

    def go_on():
        writer.write({"x": 3, "text": Text(3)}, 3)
        writer.close()
        assert steps(out, "x") in ([1, 2, 3], [1, 3])
        assert steps(out, "text") in ([1, 2, 3], [1, 3])

    earlier = signal.signal(signal.SIGUSR1, handle)
    for count in range(1, 999):
        out, struck = tmp_path / str(count), []
        writer = Writer(out)
        writer.write({"x": 1, "text": Text(1)}, 1)
        strike = lambda: (struck.append(1), os.kill(os.getpid(), signal.SIGUSR1))  # noqa: B023, E731
        sys.settrace(before_our_line(count, strike))
        try:
            writer.write({"x": 2, "text": Text(2)}, 2)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        go_on()
        if not struck:
            break
        if action != "Ctrl-C":
            assert (steps(out, "x"), steps(out, "signal")) == ([1, 2, 3], [2])
            load_npz(str(out / "saved"), writer)
            writer.write({"x": 2, "text": Text(2)}, 2)
            go_on()
            assert steps(out, "x") == steps(out, "text") == [1, 2, 3]
    signal.signal(signal.SIGUSR1, earlier)
    assert 50 < count < 998
