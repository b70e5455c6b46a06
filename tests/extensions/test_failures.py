import sys
import warnings

from chainer_tb import ChainerTBWarning, TensorboardReport, Text

import chainer
import pytest
from chainer.training import extensions

from tests.support.events import assert_exact, event_files, steps, tree
from tests.support.training import (
    ROOT,
    at,
    caught,
    disk_limit,
    in_child,
    load,
    log_file,
    log_of,
    make_trainer,
    reporter,
    sigkill,
    throw,
    train,
)


def quiet_log():
    return extensions.LogReport(trigger=(1, "iteration"), log_name=None)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt, SystemExit])
def test_an_exception_loses_nothing_and_training_can_go_on(out, error):
    trainer = make_trainer(out, 9, at(5, lambda: throw(error), priority=50))
    trainer.extend(TensorboardReport(), trigger=(100, "iteration"))
    with pytest.raises(error):
        trainer.run(show_loop_exception_msg=False)
    assert steps(out / "tb", "main/loss") == [1, 2, 3, 4, 5]
    trainer.run()
    assert_exact(out / "tb", log_of(trainer))


def test_ctrl_c_on_any_line_of_a_write_loses_and_repeats_nothing(tmp_path):
    package = str(ROOT / "chainer_tb")

    def interrupt_after(count):
        def trace(frame, event, _):
            nonlocal count
            if not frame.f_code.co_filename.startswith(package):
                return None
            count -= event == "line"
            return throw(KeyboardInterrupt) if count == 0 else trace

        return trace

    for count in range(1, 1000):
        out = tmp_path / str(count)
        start = at(2, lambda: sys.settrace(interrupt_after(count)), priority=50)  # noqa: B023
        trainer = make_trainer(
            out, 2, TensorboardReport(), start, at(2, lambda: sys.settrace(None))
        )
        try:
            trainer.run()
            break
        except KeyboardInterrupt:
            assert_exact(out / "tb", log_of(trainer))
    assert 30 < count < 999


def test_sigkill_takes_no_entry(out):
    assert in_child(lambda: train(out, 9, TensorboardReport(), at(5, sigkill)))
    assert len(log_file(out)) == 5
    assert_exact(out / "tb", log_file(out))


@pytest.mark.parametrize("room", [None, 0, 30], ids=["no file fits", "full", "half a record"])
def test_a_full_disk_warns_once_and_the_missed_entries_follow_in_a_new_file(out, room):
    def fill():
        limit(0 if room is None else event_files(out / "tb")[-1].stat().st_size + room)

    texts = reporter(lambda i: {"text": Text(i)})
    with caught() as messages, disk_limit() as limit:
        more = at(2, fill), at(30, lambda: limit(None)), texts
        trainer = train(out, 33, quiet_log(), TensorboardReport(), *more, log=None)
    assert len(messages) == 1 and str(out / "tb") in messages[0] and "too large" in messages[0]
    assert_exact(out / "tb", log_of(trainer))
    assert steps(out / "tb", "text") == list(range(1, 34))
    assert len(event_files(out / "tb")) == 2 or room is not None
    assert not list(out.glob("tb/*.tmp"))


def test_a_snapshot_taken_while_writing_fails_resumes_exactly(out):
    def snapshot():
        state = chainer.serializers.npz.serialize(trainer)
        limit(None)
        chainer.serializers.save_npz(str(out / "snapshot_iter_5"), state)

    with pytest.warns(ChainerTBWarning), disk_limit() as limit:
        more = at(2, lambda: limit(0)), at(5, snapshot)
        trainer = make_trainer(out, 7, quiet_log(), TensorboardReport(), *more, log=None)
        trainer.run()
    assert_exact(out / "tb", log_of(train(out, 8, resume=5)))


def test_a_resume_that_cannot_set_aside_stops_and_cuts_nothing(out):
    train(out, 6, snapshot=2)
    before = tree(out / "tb")
    trainer = load(make_trainer(out, 6, TensorboardReport()), 2)
    with disk_limit() as limit, pytest.raises(OSError, match="Nothing is lost"):
        limit(10)
        trainer.run(show_loop_exception_msg=False)
    assert trainer.updater.iteration == 2
    assert tree(out / "tb") == before


def test_warnings_can_be_errors(out):
    bad = reporter(lambda i: {"x": "text"} if i == 3 else {})
    with warnings.catch_warnings(), pytest.raises(ChainerTBWarning):
        warnings.simplefilter("error", ChainerTBWarning)
        train(out, 5, TensorboardReport(), bad)
    assert steps(out / "tb", "main/loss") == [1, 2, 3]
