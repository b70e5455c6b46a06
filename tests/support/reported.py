"""Sends one value through a real trainer."""

import tempfile
from pathlib import Path

import chainer_tb

from tests.support.events import values
from tests.support.training import caught, reporter, train


def write(out, reported, stop=1):
    train(out, stop, chainer_tb.TensorboardReport(), reporter(lambda _: reported))
    return out / "tb"


def written(value, tag="key"):
    """The proto that TensorBoard would read."""
    with tempfile.TemporaryDirectory() as out:
        ((_, proto),) = values(write(Path(out), {"key": value}), tag)
    return proto


def refusal(value):
    """The one warning that a value gets, while training goes on."""
    with tempfile.TemporaryDirectory() as out, caught() as messages:
        folder = write(Path(out), {"key": value, "other": 1}, stop=2)
        assert not values(folder, "key")
        assert len(values(folder, "other")) == 2
    (message,) = messages
    assert "'key'" in message
    return message
