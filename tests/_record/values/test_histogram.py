from chainer_tb import Histogram

import chainer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from tensorboard.compat.proto.event_pb2 import Event

from tests.support.reported import refusal, written

DRAW = np.random.RandomState(0)


@given(
    arrays.arrays(
        st.sampled_from(["e", "f", "d", ">f4", "b", "B", "q", "Q", "?"]).map(np.dtype),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_count_min_and_max_are_exact_for_any_array(data):
    found = Event.FromString(Histogram(data)._encode("h", print)).summary.value
    finite = data[np.isfinite(data)].astype(float)
    assert len(found) == bool(finite.size)
    if finite.size:
        histogram = found[0].histo
        assert histogram.num == sum(histogram.bucket) == finite.size
        assert (histogram.min, histogram.max) == (finite.min(), finite.max())
        edges = [histogram.min, *histogram.bucket_limit]
        assert edges == sorted(edges) and edges[-1] == histogram.max


@pytest.mark.parametrize(
    "data",
    [
        DRAW.randn(200_000),
        1 + DRAW.randn(200_000) / 1000,
        DRAW.standard_cauchy(200_000),
        np.sort(DRAW.exponential(size=200_000)),
    ],
    ids=["normal", "narrow", "Cauchy", "sorted"],
)
def test_quartiles_are_within_two_percent(data):
    data = data.astype(np.float32)
    histogram = written(Histogram(chainer.Variable(data))).histo
    below = np.cumsum([0, *histogram.bucket]) / len(data)
    read = np.interp([0.25, 0.5, 0.75], below, [histogram.min, *histogram.bucket_limit])
    true = np.quantile(data, [0.25, 0.5, 0.75])
    assert np.abs(read - true).max() < 0.02 * (true[2] - true[0])
    assert histogram.sum_squares == pytest.approx((data.astype(float) ** 2).sum(), rel=1e-4)


def test_a_strided_array_with_holes_over_many_chunks():
    data = DRAW.randn(600, 600).astype(np.float16)
    data[:200] = np.nan
    data[300, ::4] = np.inf
    view = data.T[::2]
    finite = view[np.isfinite(view)].astype(float)
    histogram = written(Histogram(view)).histo
    assert (histogram.num, histogram.min, histogram.max) == (
        finite.size,
        finite.min(),
        finite.max(),
    )
    assert histogram.sum == pytest.approx(finite.sum(), abs=0.05)


def test_a_spike_is_in_a_bucket_that_has_a_width_in_float32():
    histogram = written(Histogram(np.array([0.5] + [1.0] * 98 + [2.0], np.float32))).histo
    edges = np.float32([histogram.min, *histogram.bucket_limit])
    spike = list(histogram.bucket).index(98)
    assert (np.diff(edges) > 0).all()
    assert edges[spike : spike + 2] == pytest.approx([1, 1])
    assert edges[[1, -2]] == pytest.approx([0.5, 2])


def test_ready_counts():
    histogram = written(Histogram(counts=[0, 2, 3], edges=[0, 1, 2, 4])).histo
    assert (list(histogram.bucket), list(histogram.bucket_limit)) == ([0, 2, 3], [1, 2, 4])
    assert (histogram.num, histogram.min, histogram.max) == (5, 1, 4)


def test_wrong_counts_are_explained():
    assert "edges has shape (2,), but the shapes accepted are (3,)" in refusal(
        Histogram(counts=[1, 2], edges=[0, 1])
    )
    assert "rising" in refusal(Histogram(counts=[1], edges=[1, 0]))
    assert "either" in refusal(Histogram())


@pytest.mark.parametrize("channels", [1, 3, 37, 64, 512])
@pytest.mark.parametrize("form", [np.asarray, np.sort, np.transpose])
def test_a_sampled_array_keeps_its_quartiles_and_exact_totals(channels, form):
    draw = np.random.RandomState(channels)
    data = form(draw.randn(600_000 // channels, channels) + 3 * draw.randn(channels))
    data = data.astype(np.float32)
    data.flat[1] = 1000
    state = np.random.get_state()[1].tolist()
    histogram = Event.FromString(Histogram(data)._encode("h", print)).summary.value[0].histo
    assert np.random.get_state()[1].tolist() == state
    assert (histogram.num, histogram.min, histogram.max) == (data.size, data.min(), 1000)
    assert sum(histogram.bucket) == data.size and histogram.bucket[-1] <= 7
    assert histogram.sum == pytest.approx(data.sum(dtype=float), rel=1e-4, abs=0.1)
    below = np.cumsum([0, *histogram.bucket]) / data.size
    read = np.interp([0.25, 0.5, 0.75], below, [histogram.min, *histogram.bucket_limit])
    true = np.quantile(data, [0.25, 0.5, 0.75])
    assert np.abs(read - true).max() < 0.02 * (true[2] - true[0])
