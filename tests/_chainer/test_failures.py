import errno
import os
import shutil
import sys
import warnings

from chainer_tb import (
    ChainerTBWarning,
    CSVReport,
    ForwardLog,
    Image,
    ObservationStatistics,
    TensorboardReport,
    Text,
    report,
)

import numpy as np
import pytest
from chainer.training import extensions

from tests.support.events import (
    assert_exact,
    curves_of,
    history_files,
    read_file,
    scalars_in,
    set_aside,
    steps,
    tree,
)
from tests.support.training import (
    at,
    before_our_line,
    caught,
    disk_limit,
    in_child,
    load,
    log_file,
    log_of,
    make_trainer,
    reporter,
    save,
    saved,
    sigkill,
    throw,
    train,
)


def texts_in(path):
    return [v for event in read_file(path) for v in event.summary.value if v.tag == "text"]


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
    def interrupt_after(count):
        return before_our_line(count, lambda: throw(KeyboardInterrupt))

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
        limit(0 if room is None else history_files(out / "tb")[-1].stat().st_size + room)

    texts = reporter(lambda i: {"text": Text(i)})
    with caught() as messages, disk_limit() as limit:
        more = at(2, fill), at(30, lambda: limit(None)), texts
        trainer = train(out, 33, quiet_log(), TensorboardReport(), *more, log=None)
    assert len(messages) == 1 and str(out / "tb") in messages[0] and "too large" in messages[0]
    assert_exact(out / "tb", log_of(trainer))
    assert steps(out / "tb", "text") == list(range(1, 34))
    assert scalars_in(read_file(history_files(out / "tb")[0])) == curves_of(log_of(trainer)[:2])
    assert all(scalars_in(read_file(path)) or texts_in(path) for path in history_files(out / "tb"))
    assert not list(out.glob("tb/*.tmp"))


def test_a_snapshot_taken_while_writing_fails_resumes_exactly(out):
    def snapshot():
        state = saved(trainer)
        limit(None)
        save(out / "snapshot_iter_5", state)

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


def noise(side):
    return Image(np.random.RandomState(0).rand(3, side, side))


def test_a_picture_that_does_not_fit_blocks_nothing_and_the_end_says_so(out, capsys):
    seen = []
    pictures = reporter(lambda i: {"big": noise(300)} if i == 2 else {"fits": noise(50)})
    look = at(5, lambda: seen.extend(steps(out / "tb", "main/loss")))
    with caught() as messages, disk_limit() as limit:
        limit(100_000)
        trainer = train(out, 6, TensorboardReport(), pictures, look)
    assert seen == [1, 2, 3, 4, 5] and len(messages) == 1
    assert_exact(out / "tb", log_of(trainer))
    assert steps(out / "tb", "fits") == [1, 3, 4, 5, 6]
    assert capsys.readouterr().err.endswith(f"never written to {out / 'tb'}: 1 of 'big'\n")


def test_a_disk_that_stays_full_ends_with_an_account(out, capsys):
    more = quiet_log(), TensorboardReport(), CSVReport(), reporter(lambda i: {"text": Text(i)})
    with caught() as messages, disk_limit() as limit:
        train(out, 5, *more, at(2, lambda: limit(0)), log=None)
    events, table = capsys.readouterr().err.splitlines()
    assert len(messages) == 2 and "4 of 'text', 3 of the curves" in events
    assert "never written" in table and "progress.csv" in table


@pytest.mark.parametrize("resume", [None, 2])
@pytest.mark.parametrize("remove", [shutil.rmtree, lambda path: path.rename(f"{path}.old")])
def test_a_deleted_folder_gets_its_curves_back(out, resume, remove):
    def run(stop, *more, **options):
        extensions = TensorboardReport(hparams={"a": 1}), CSVReport()
        return train(out, stop, *extensions, reporter(lambda i: {"x": Text(i)}), *more, **options)

    def delete():
        remove(out / "tb")
        (out / "progress.csv").unlink()

    run(2, snapshot=2)
    with caught() as messages:
        trainer = run(8, at(5, delete), snapshot=6, resume=resume)
    assert len(messages) == 1 and "deleted" in messages[0]
    assert_exact(out / "tb", log_of(trainer))
    assert steps(out / "tb", "x") == list(range((resume or 0) + 1, 9))
    assert (out / "tb" / "config.json").exists()
    assert len((out / "progress.csv").read_text().splitlines()) == 9
    assert_exact(out / "tb", log_of(run(7, resume=6)))


@pytest.mark.parametrize("where", ["extension", "stop trigger"])
@pytest.mark.parametrize("second", [ConnectionError, SystemExit])
def test_clean_up_never_replaces_the_training_error(out, where, second, capsys):
    trainer = make_trainer(out, 9, TensorboardReport("no such key"), ObservationStatistics("no"))
    trainer.extend(ForwardLog(lambda _: throw(second)), trigger=(100, "iteration"))
    if where == "extension":
        trainer.extend(at(3, lambda: throw(KeyError)))
    else:
        trainer.stop_trigger = lambda trainer: trainer.updater.iteration == 3 and throw(KeyError)
    with pytest.raises(KeyError):
        trainer.run(show_loop_exception_msg=False)
    assert second.__name__ in capsys.readouterr().err


def test_an_error_that_was_being_handled_before_training_is_not_ours(out):
    trainer = make_trainer(out, 2)
    trainer.extend(ForwardLog(lambda _: throw(ConnectionError)), trigger=(100, "iteration"))
    try:
        raise KeyError
    except KeyError:
        with pytest.raises(ConnectionError):
            trainer.run()


def test_what_the_failing_update_reported_is_kept_until_that_update_runs_again(out):
    def hook(net, x, y):
        report({"why": Text(len(calls))})
        calls.append(None)
        return len(calls) == 3 and throw(KeyError)

    calls = []
    trainer = make_trainer(out, 4, TensorboardReport(), hook=hook)
    with pytest.raises(KeyError):
        trainer.run(show_loop_exception_msg=False)
    assert steps(out / "tb", "why") == [1, 2, 3]
    trainer.run()
    assert steps(out / "tb", "why") == [1, 2, 3, 4]
    assert [e.step for e in set_aside(out / "tb") if e.summary.value[0].tag == "why"] == [3]


@pytest.mark.parametrize("lacks", ["fsync", "ftruncate"])
@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_mount_without_fsync_or_truncate_is_exact(out, monkeypatch, lacks, code):
    monkeypatch.setattr(os, lacks, lambda *_: throw(OSError(code, os.strerror(code))))
    train(out, 5, TensorboardReport(), CSVReport(), snapshot=3)
    assert_exact(out / "tb", log_of(train(out, 4, TensorboardReport(), CSVReport(), resume=3)))


@pytest.mark.parametrize("lacks", ["os.replace", "io.FileIO"])
@pytest.mark.parametrize("extension", [TensorboardReport, CSVReport])
def test_a_mount_without_rename_or_append_is_refused(out, monkeypatch, lacks, extension):
    def unless_creating(path, mode_or_target):
        if mode_or_target != "w":
            raise OSError(errno.ENOSYS, "Not implemented")
        return open(path, "wb")

    trainer = make_trainer(out, 2, extension())
    with monkeypatch.context() as patch, pytest.raises(OSError, match="local folder"):
        patch.setattr(lacks, unless_creating)
        trainer.run()
    assert trainer.updater.iteration == 0 and not list(out.iterdir())
