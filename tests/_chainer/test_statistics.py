import math

from chainer_tb import ChainerTBWarning, ObservationStatistics, TensorboardReport

import chainer
import numpy as np
import pytest

from tests.support.events import assert_exact
from tests.support.training import caught, each_iteration, log_of, train


def windows(out, series, period=None, keys="x", **options):
    observe = each_iteration(lambda i: chainer.report({"x": series[i - 1]}), priority=300)
    period = period or len(series)
    statistics = ObservationStatistics(keys, trigger=(period, "iteration"))
    log = log_of(train(out, len(series), observe, statistics, log=period, **options))
    return [[entry[f"x/{name}"] for name in ("mean", "std", "min", "max")] for entry in log]


def truth(values):
    return pytest.approx(
        [np.mean(values), np.std(values), np.min(values), np.max(values)], rel=1e-6
    )


def test_each_window_reaches_the_log_and_tensorboard(out):
    trainer = train(out, 8, TensorboardReport(), ObservationStatistics("main/l*"))
    log = log_of(trainer)
    for end in (4, 8):
        found = [log[end - 1][f"main/loss/{name}"] for name in ("mean", "std", "min", "max")]
        assert found == truth([entry["main/loss"] for entry in log[end - 4 : end]])
    assert_exact(out / "tb", log)


def test_a_large_mean_with_a_small_spread(out):
    series = 1e9 + np.random.RandomState(0).randn(50) / 100
    assert windows(out, series)[0][1] == pytest.approx(np.std(series), rel=1e-4)


def test_variables_weights_and_arrays(out):
    half = chainer.Variable(np.array(60000, np.float16))
    series = [
        half,
        (2.0, np.array(3)),
        np.array([[1, 5]]),
        (np.array([7.0, 8.0]), 2),
        (9.0, 0),
        np.zeros(0),
    ]
    assert windows(out, series) == [truth([60000, 2, 2, 2, 1, 5, 7, 7, 8, 8])]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_nan_and_inf_show_wherever_they_stand(out, place):
    assert np.isnan(windows(out, np.insert([1.0, 2.0], place, math.nan))).all()
    mean, std, low, high = windows(out, np.insert([1.0, 2.0], place, math.inf))[0]
    assert (mean, low, high) == (math.inf, 1, math.inf) and math.isnan(std)


def test_a_snapshot_in_mid_window_resumes_to_the_same_numbers(out):
    series = np.random.RandomState(0).randn(10)
    whole = windows(out, series, 5, snapshot=7)
    assert windows(out, series, 5, resume=7) == whole


def test_added_after_a_snapshot_it_keeps_to_the_windows(out):
    train(out, 6, snapshot=6, log=99)
    log = log_of(train(out, 12, ObservationStatistics("main/loss"), resume=6))
    assert [entry["iteration"] for entry in log if "main/loss/std" in entry] == [8, 12]


def test_bad_values_and_keys_only_warn(out):
    with caught() as messages:
        assert windows(out, [1.0, ["a"], ["b"], 3.0]) == [[2, 1, 1, 3]]
    assert len(messages) == 1 and "'x'" in messages[0]
    with pytest.warns(ChainerTBWarning, match="never matched"):
        windows(out, [1.0], keys=["x", "main/lose"])


@pytest.mark.parametrize("is_registered", [True, False])
@pytest.mark.parametrize(("window", "entry"), [(2, 6), (1, 12), (3, 4), (6, 2)])
def test_an_entry_covers_every_window_that_ended_since_the_last(out, window, entry, is_registered):
    def job(**options):
        log = chainer.training.extensions.LogReport(trigger=(entry, "iteration"), log_name=None)
        observe = each_iteration(lambda i: chainer.report({"x": series[i - 1]}), priority=300)
        more = [ObservationStatistics("x", trigger=(window, "iteration")), observe]
        more += [log, TensorboardReport()] if is_registered else [TensorboardReport(log_report=log)]
        train(out, 12, *more, log=None if is_registered else 1, **options)
        assert_exact(out / "tb", log.log)
        entries = (each for each in log.log if "x/max" in each)
        return [[each[f"x/{name}"] for name in ("mean", "std", "min", "max")] for each in entries]

    series = np.random.RandomState(0).randn(12)
    ends = sorted({step // window * window for step in range(0, 13, entry)})
    expected = [truth(series[start:end]) for start, end in zip(ends, ends[1:])]
    assert job(snapshot=5) == expected and job(resume=5) == expected
