"""A loop that saves only its weights."""

import itertools
import random
import shutil
import sys

from chainer_tb import Embedding, Histogram, Image, Text, Writer, read

import numpy as np
import pytest

from tests._record.values.test_embedding import listed
from tests.support import events
from tests.support.board import eventually, serve
from tests.support.events import scalars, steps, values
from tests.support.training import before_our_line, caught, in_child, seeds, sigkill

EPOCH, STOP = 3, 12


def loop(folder, saves, start, first_step):
    """Its "weights" are the number of iterations done, and it has an axis of epochs too."""
    with Writer(folder) as writer:
        writer.write({"settings": Text(f"started from {start}")}, 0)
        for done in range(start, STOP):
            writer.write({"train/loss": 1 / (done + 1)}, done + first_step)
            if done % 2 == 0:
                writer.write({"input": Image(np.eye(2) / (done + 1))}, done + first_step)
            if done % EPOCH == EPOCH - 1:
                epoch = done // EPOCH + first_step
                writer.write({"sample": Image(np.eye(3) / (done + 1))}, epoch)
                writer.write({"test/loss": done, "z": Embedding([[done, 0]])}, epoch)
            (saves / str(done + 1)).touch()


def shown(folder):
    pictures = {tag: values(folder, tag) for tag in ("input", "sample")}
    vectors = [(e.tensor_name, (folder / e.tensor_path).read_text()) for e in listed(folder)]
    loaded = events.loaded_scalars(events.accumulator(folder))
    return (
        scalars(folder),
        loaded,
        pictures,
        vectors,
        steps(folder, "settings"),
        events.charts(folder),
    )


@pytest.mark.parametrize("seed", seeds(6, 40))
def test_killed_anywhere_and_restarted_it_ends_like_an_unbroken_run(tmp_path, seed):
    draw, saves, first_step = random.Random(seed), tmp_path / "saves", seed % 2
    saves.mkdir()
    loop(tmp_path / "unbroken", tmp_path, 0, first_step)
    for lines in [*(int(draw.uniform(3, 130) ** 2) for _ in range(5)), 10**9]:
        start = draw.choice([0, *sorted(int(path.name) for path in saves.iterdir())])
        for path in saves.iterdir():
            if int(path.name) > start:  # These are of the branch that is now abandoned.
                path.unlink()

        def run():
            sys.settrace(before_our_line(lines, sigkill))  # noqa: B023
            loop(tmp_path / "tb", saves, start, first_step)  # noqa: B023

        in_child(run)
    assert shown(tmp_path / "tb") == shown(tmp_path / "unbroken")
    assert f"from {start}<" in str(values(tmp_path / "tb", "settings"))


def write(folder, *writes):
    with Writer(folder) as writer:
        for step, given in writes:
            writer.write(given, step)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_kill_before_any_line_that_moves_the_history_loses_and_repeats_nothing(tmp_path):
    def restart(folder):
        write(folder, (0, {"sample": Text("new")}), (2, {"x": -2}), (2, {"sample": Text(2)}))

    write(tmp_path / "start", *((i, {"x": i, "sample": Text(i)}) for i in range(4)))
    for count in itertools.count(1, 23):
        folder = shutil.copytree(tmp_path / "start", tmp_path / str(count))
        killed = in_child(lambda: (sys.settrace(before_our_line(count, sigkill)), restart(folder)))  # noqa: B023
        restart(folder)
        assert scalars(folder) == {"x": [(0, 0), (1, 1), (2, -2)]}
        assert steps(folder, "sample") == [0, 1, 2] and "new" in str(values(folder, "sample")[0])
        assert (3, 3) in events.scalars_in(events.set_aside(folder))["x"]
        if not killed:
            break
    assert count > 1000


def test_a_start_from_the_first_step_starts_afresh_and_sets_the_rest_aside(out, capsys):
    write(out, (0, {"x": 1}), (5, {"x": 1, "gone": 1}))
    write(out, (0, {"x": 2}), (1, {"x": 2}))
    assert scalars(out) == {"x": [(0, 2), (1, 2)]}
    assert events.scalars_in(events.set_aside(out)) == {"x": [(0, 1), (5, 1)], "gone": [(5, 1)]}
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_what_this_start_wrote_before_the_cut_stays(out):
    write(out, *((i, {"x": i}) for i in range(5)))
    write(out, (3, {"new": 1}), (3, {"x": -3}))
    assert scalars(out) == {"x": [(0, 0), (1, 1), (2, 2), (3, -3)], "new": [(3, 1)]}


def test_a_new_page_of_settings_moves_nothing_else(out):
    def pages(mark):
        return (0, {"a": Text(mark)}), (0, {"b": Text(mark)})

    write(out, *pages("old"), (1, {"x": 1}))
    write(out, *pages("new"), (2, {"x": 2}))
    assert [v.tag for event in events.set_aside(out) for v in event.summary.value] == ["a", "b"]
    assert steps(out, "x") == [1, 2] and "new" in str(values(out, "a")) and steps(out, "b") == [0]


def test_many_histograms_at_step_zero_share_one_move(out):
    def each(step, mark):
        return [(step, {f"h{number}": Histogram([mark])}) for number in range(50)]

    write(out, *each(0, 1), (0, {"x": 1}), *each(1, 1), (1, {"x": 1}))
    before = sum(path.stat().st_size for path in events.event_files(out))
    write(out, *each(0, 2), (2, {"x": 2}))
    assert [(step, v.histo.max) for step, v in values(out, "h49")] == [(0, 2), (1, 1)]
    assert sum(path.stat().st_size for path in out.glob("set-aside/*/*")) < 2 * before


def test_a_real_tensorboard_is_exact_after_a_restart(out, tmp_path, loader):
    loop(tmp_path / "unbroken", tmp_path, 0, 0)
    for start in (0, 7, 4):
        loop(out / "tb", tmp_path, start, 0)
    with serve(out, loader) as board:
        eventually(board.scalars, scalars(tmp_path / "unbroken"))
        found = board.get("plugin/images/images", run="tb", tag="sample")
        assert [picture["step"] for picture in found] == [0, 1, 2, 3]
        (page,) = board.get("plugin/text/text", run="tb", tag="settings")
        assert "started from 4" in page["text"]


def curve(*more, first=1, last=20):
    """Writes of a loss at each step, and of a validation loss at each fifth, by epoch."""
    writes = list(more)
    for step in range(first, last + 1):
        writes += [(step, {"loss": 1})] + [(step // 5, {"val": 1})] * (step % 5 == 0)
    return writes


@pytest.mark.parametrize(
    "habit",
    [
        (0, {"parameters": 1}),
        (0, {"loss": 9}),
        (0, {"val": 9}),
        (3, {"val": 9}),
        (0, {"x": Text(1)}),
    ],
)
def test_a_write_before_training_goes_on_leaves_the_curves_whole(out, habit):
    write(out, *curve(last=18))
    for first in 16, 17:
        write(out, *curve(habit, first=first))
    assert [step for step in steps(out, "loss") if step] == list(range(1, 21))
    assert [step for step in steps(out, "val") if step] == [1, 2, 3, 4]
    assert steps(out, *habit[1]).count(habit[0]) == 1
    assert events.loaded_scalars(events.accumulator(out)) == scalars(out)


def test_a_number_at_every_launch_moves_nothing_else(out):
    for first in 1, 21, 41:
        write(out, *curve((0, {"parameters": first}), first=first, last=first + 19))
    assert events.scalars_in(events.set_aside(out)) == {"parameters": [(0, 1), (0, 21)]}
    write(out, *curve(first=3, last=3))
    assert scalars(out) == {"parameters": [(0, 41)], "loss": [(1, 1), (2, 1), (3, 1)]}


def test_an_evaluation_script_between_two_starts_cuts_only_its_own_key(out):
    for first in 1, 21:
        write(out, *curve(first=first, last=first + 19))
        write(out, (1, {"test": first}))
    assert steps(out, "loss") == list(range(1, 41)) and scalars(out)["test"] == [(1, 21)]


def test_folds_that_share_a_key_keep_their_own(out):
    for fold in "abc":
        write(out, *((step, {"lr": 1, fold: 1}) for step in range(1, 9)))
    assert [steps(out, key) for key in ("lr", *"abc")] == [list(range(1, 9))] * 4


@pytest.mark.parametrize("step", [0, 3])
@pytest.mark.parametrize("value", [Text("another kind"), "no value at all"])
def test_a_skipped_value_removes_nothing(out, step, value):
    write(out, *curve(first=0))
    before = scalars(out)
    with caught() as messages:
        write(out, (step, {"loss": value}))
    assert scalars(out) == before and len(messages) == 1


def test_a_key_takes_a_new_kind_when_all_its_points_are_replaced(out):
    write(out, (0, {"a": 1}), (1, {"b": 1}), (2, {"b": 1}))
    write(out, (0, {"a": Text("new")}), (1, {"b": Text("new")}))
    assert (scalars(out), steps(out, "a"), steps(out, "b")) == ({}, [0], [1])


def test_many_keys_in_separate_writes_share_a_few_edits(out):
    def each(step):
        return [(step, {f"key{number}": 1}) for number in range(200)]

    write(out, *(one for step in range(1, 41) for one in each(step)))
    before = sum(path.stat().st_size for path in events.event_files(out))
    write(out, *each(2))
    assert scalars(out) == {f"key{number}": [(1, 1), (2, 1)] for number in range(200)}
    assert sum(path.stat().st_size for path in out.glob("set-aside/*/*")) < 3 * before


def test_marked_events_are_read_like_any_other(out, loader):
    for mark in 1, 2:
        write(out / "tb", (0, {"parameters": mark}), (mark, {"x": 1}))
    expected = {"parameters": [(0, 2)], "x": [(1, 1), (2, 1)]}
    assert sorted(read(out)["value"]) == [1, 1, 2]
    with serve(out, loader) as board:
        eventually(board.scalars, expected)


def test_a_restart_says_once_where_things_were_set_aside(out, capsys):
    for first in 1, 3:
        with Writer(out, hparams={"first": first}) as writer:
            for step in range(first, 6):
                writer.write({"loss": first}, step)
    assert capsys.readouterr().err.count("set aside in") == 1
