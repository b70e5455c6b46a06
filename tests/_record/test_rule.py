"""Resuming by step, against a model of the rule and against a loop that never stopped."""

import itertools
import random
import shutil

from chainer_tb import Text, Writer

import pytest

from tests.support import events
from tests.support.by_step import Model, curves_of
from tests.support.training import caught, seeds


@pytest.fixture(params=["edits at once", "edits put off"])
def timing(request, monkeypatch):
    """A long history puts edits off. That must not change the result."""
    monkeypatch.setattr("os.fsync", lambda _: None)  # Only for speed.
    if request.param == "edits put off":
        monkeypatch.setattr("chainer_tb._record.step_policy._EDIT_BUDGET_BYTES", 0)
        monkeypatch.setattr("chainer_tb._record.step_policy._EDIT_SPACING", 10**9)


def points_in(found):
    for event in found:
        for value in event.summary.value:
            if value.tag == "text":
                yield value.tag, event.step, int(value.tensor.string_val[0])
            elif value.HasField("simple_value"):
                yield value.tag, event.step, value.simple_value


def any_writes(draw):
    """The keys and steps of one start. Only a key's first write may be at step 0."""
    keys = draw.sample(["a", "b", "val", "text"], draw.randint(1, 4))
    weights = [draw.choice([1, 5, 6]) for _ in keys]
    steps = {key: draw.choice([0, 0, 1, draw.randint(1, 12)]) for key in keys}
    for key in draw.choices(keys, weights, k=draw.choice([1, 3, 12, 30])):
        yield key, steps[key]
        steps[key] = max(1, steps[key] + draw.choice([1] * 12 + [2, 5, 0, -3]))


@pytest.mark.parametrize("seed", seeds(25, 400))
def test_any_series_of_starts_ends_as_the_model_does(tmp_path, seed, timing):
    draw, values = random.Random(seed), itertools.count(1)
    folder, expected, written, left_open = tmp_path / "0", [], set(), []
    open_keys = set()
    for number in range(1, 9):
        model, writer, keys = Model(expected, open_keys), Writer(folder), set()
        with caught():
            for key, step in any_writes(draw):
                value = next(values)
                writer.write({key: Text(value, markdown=True) if key == "text" else value}, step)
                model.write(key, step, value)
                written.add((key, step, value))
                keys.add(key)
        expected = model.points()
        ending = "closed" if number == 8 else draw.choice(["closed", "left open", "killed"])
        if ending == "killed":  # A copy is what a kill would leave.
            folder = shutil.copytree(folder, tmp_path / str(number))
        open_keys = {"closed": open_keys, "left open": open_keys | keys, "killed": set()}[ending]
        if ending == "closed":
            writer.close()
            shown = list(points_in(events.read_events(folder)))
            assert curves_of(shown) == curves_of(expected)
            assert {*shown, *points_in(events.set_aside(folder))} == written
        left_open.append(writer)
    for writer in left_open:
        writer.close()


class Habits:
    """A loop with some everyday habits. An epoch has four iterations."""

    def __init__(self, draw):
        self.origin = draw.choice([0, 1])
        self.is_one_write = draw.random() < 0.5
        self.counts_parameters, self.has_settings, self.validates_at_0, self.validates_first = (
            draw.random() < 0.5 for _ in range(4)
        )

    def run(self, folder, done, stop):
        with Writer(folder) as writer:
            if self.has_settings:
                writer.write({"text": Text(0, markdown=True)}, 0)
            if self.counts_parameters:
                writer.write({"parameters": 5}, 0)
            if self.validates_at_0 and self.origin:
                writer.write({"val": 0}, 0)
            if self.validates_first and done >= 4:
                writer.write({"val": done // 4}, done // 4 - 1 + self.origin)
            for now in range(done + 1, stop + 1):
                values = {"loss": now, "lr": -now}
                for part in [values] if self.is_one_write else [{k: values[k]} for k in values]:
                    writer.write(part, now - 1 + self.origin)
                if now % 4 == 0:
                    writer.write({"val": now // 4}, now // 4 - 1 + self.origin)


@pytest.mark.parametrize("seed", seeds(20, 300))
def test_a_loop_with_everyday_habits_ends_like_one_that_never_stopped(tmp_path, seed, timing):
    draw, stop = random.Random(seed), 0
    habits = Habits(draw)
    for number in range(5):
        done = draw.randint(0, stop)
        stop = done + draw.randint(5, 20)
        habits.run(tmp_path / "run", done, stop)
        habits.run(tmp_path / str(number), 0, stop)
        unbroken = curves_of(points_in(events.read_events(tmp_path / str(number))))
        assert curves_of(points_in(events.read_events(tmp_path / "run"))) == unbroken
    unbroken.pop("text", None)
    assert events.loaded_scalars(events.accumulator(tmp_path / "run")) == unbroken


@pytest.mark.parametrize("seed", seeds(20, 300))
def test_steps_that_go_back_without_a_restart_take_no_other_points(tmp_path, seed, timing):
    """A batch index as a step, an evaluation by batch after each start, and a helper's writer."""
    draw, stop = random.Random(seed), 0
    has_batch_index, evaluates, has_helper = (draw.random() < 0.5 for _ in range(3))
    for _ in range(4):
        done = draw.randint(min(stop, 2), stop)
        stop = done + draw.randint(2, 5)
        with caught(), Writer(tmp_path) as writer:
            for epoch in range(done + 1, stop + 1):
                for batch in range(1, 9 * has_batch_index):
                    writer.write({"batch/loss": 1}, batch)
                writer.write({"train/loss": epoch}, epoch)
                if has_helper:
                    with Writer(tmp_path) as helper:
                        for threshold in range(20):
                            helper.write({"roc": 1}, threshold)
                        helper.write({"val/auc": epoch}, epoch)
        with Writer(tmp_path) as writer:
            for batch in range(1, 50 * evaluates):
                writer.write({"test/batch_loss": 1}, batch)
        curves, whole = events.scalars(tmp_path), [(epoch, epoch) for epoch in range(1, stop + 1)]
        assert curves["train/loss"] == whole == curves.get("val/auc", whole)
