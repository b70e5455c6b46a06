"""--images puts the pictures that a script saves on the board."""

import io
import os
import random
import time
import types
from pathlib import Path

from chainer_tb import TensorboardReport
from chainer_tb._chainer.unedited.changed_files import ChangedFiles
from chainer_tb._chainer.unedited.saved_images import SavedImages

import PIL.Image
import PIL.ImageFile
import pytest

from tests.support.command import run_script, write_log
from tests.support.events import pixels, read_events, steps, values
from tests.support.training import caught, each_iteration, seeds, train


def picture(shade, kind="PNG", size=(8, 6)):
    buffer = io.BytesIO()
    PIL.Image.new("RGB", size, (shade,) * 3).save(buffer, kind)
    return buffer.getvalue()


def saving(out, files_at, priority=100):
    """An extension that writes `files_at(iteration)`, a dict of paths and contents."""

    def save(iteration):
        for name, content in (files_at(iteration) or {}).items():
            write_log(out / name, content)

    return each_iteration(save, priority)


def watch(out, stop, files_at, *patterns, priority=100, **options):
    saver, images = saving(out, files_at, priority), SavedImages(patterns)
    with caught() as messages:
        train(out, stop, TensorboardReport(), saver, images, **options)
    return messages


def shades(out, tag):
    return [(step, pixels(value).flat[0]) for step, value in values(out / "tb", tag)]


def tags(out):
    found = (v for event in read_events(out / "tb") for v in event.summary.value)
    return {value.tag for value in found if value.HasField("image")}


def test_numbered_and_overwritten_files_of_an_unedited_script(out):
    code = """
import PIL.Image
def save(now):
    Path(out, "preview").mkdir(exist_ok=True)
    for name in f"preview/image{now:04}.png", "latest.bmp":
        now % 2 or PIL.Image.new("L", (8, 8), now).save(f"{out}/{name}")
make_trainer(out, 6, each_iteration(save)).run()
"""
    assert not run_script(out, code, "--images", "preview/*.png", "--images", "result/*.bmp")
    for tag in "images/preview/image", "images/latest":
        assert shades(out, tag) == [(2, 2), (4, 4), (6, 6)]


def test_tags_and_patterns(out, tmp_path):
    out = out / "[a]"
    names = "cifar10/7.png", "iter_20/x/fake-3_b.png", ".hidden/a.png", "../../far/away/x1.jpg"
    files = {name: picture(1, "JPEG" if "jpg" in name else "PNG") for name in names}
    patterns = "cifar10/*.png", "i*/**/*.png", "*/a.png", f"{tmp_path}/far/away/*"
    (message,) = watch(out, 1, lambda _: files, *patterns)
    assert tags(out) == {"images/cifar10", "images/iter/x/fake_b", "images/away/x"}
    assert f"{out}/*/a.png" in message
    ((_, value),) = values(out / "tb", "images/away/x")
    assert value.image.encoded_image_string == files[names[-1]]


def test_old_files_are_left_out_and_files_of_one_iteration_make_a_grid(out):
    write_log(out / "a0.png", picture(9))
    watch(out, 2, lambda i: {f"a{i}_{n}.png": picture(n) for n in range(4)}, "**/*.png")
    assert [pixels(v)[::8, ::10, 0].tolist() for _, v in values(out / "tb", "images/a")] == [
        [[0, 1], [2, 3]]
    ] * 2


def test_a_file_that_is_overwritten_within_a_tick_of_the_clock(out):
    def save(iteration):
        os.utime(write_log(out / "a.bmp", picture(iteration, "BMP")), (1000, 1000))

    train(out, 3, TensorboardReport(), each_iteration(save), SavedImages(["a.bmp"]))
    assert shades(out, "images/a") == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF"])
def test_a_half_written_file_waits(out, kind, monkeypatch):
    monkeypatch.setattr(PIL.ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    whole = picture(7, kind, (64, 64))
    stages = {1: b"", 2: whole[:20], 3: whole[:-12], 5: whole}
    assert not watch(out, 7, lambda i: i in stages and {"p/a": stages[i]}, "p/*")
    assert steps(out / "tb", "images/p/a") == [5]


def test_a_broken_or_huge_file_warns_once_and_the_others_go_on(out):
    huge = io.BytesIO()
    PIL.Image.new("1", (9000, 9000)).save(huge, "PNG")
    files = lambda i: {  # noqa: E731
        f"a{i}.png": b"text" if i < 3 else picture(i),
        "huge.png": huge.getvalue(),
    }
    broken, large = sorted(watch(out, 4, files, "*.png"))
    assert "a1.png" in broken and "not a picture" in broken and "the limit is" in large
    assert shades(out, "images/a") == [(3, 3), (4, 4)]


@pytest.mark.parametrize("name", ["p/{}.png", "p/{}/a.png"])
@pytest.mark.parametrize("priority", [100, -200], ids=["before the snapshot", "after it"])
@pytest.mark.parametrize("old", [0, 100, 1100])
def test_a_resume_that_overwrites_the_abandoned_pictures_is_exact(out, name, priority, old):
    for number in range(old):
        os.utime(write_log(out / name.format(900_000 + number), b""), (1000, 1000))

    def leg(shade, stop, **options):
        def files(iteration):
            if old and iteration % 2 == 0:
                time.sleep(0.012)  # Among many files, a step is only as exact as the file's time.
            return iteration % 2 == 0 and {name.format(iteration): picture(shade)}

        watch(out, stop, files, name.format("*"), priority=priority, log=60, snapshot=6, **options)
        time.sleep(0.03)
        return shades(out, "images/p" if name == "p/{}.png" else "images/p/a")

    leg(1, 16)
    assert leg(2, 12, resume=6) == [(2, 1), (4, 1), (6, 1), (8, 2), (10, 2), (12, 2)]
    assert leg(3, 4) == [(2, 3), (4, 3)]


def test_among_many_files_any_change_is_found_and_an_idle_iteration_looks_at_few(out, monkeypatch):
    for number in range(200):
        write_log(out / "p" / f"{number}.png", picture(0))
    looked, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **k: looked.append(path) or stat(path, **k))
    monkeypatch.setattr(ChangedFiles, "is_due", lambda self: False)  # That depends on the clock.
    counts = {}

    def files(iteration):
        counts[iteration] = sum(Path(path).suffix == ".png" for path in looked if type(path) is str)
        looked.clear()
        return iteration == 20 and {"p/77.png": picture(5)}

    watch(out, 130, files, "p/*.png", log=130)
    assert [shade for _, shade in shades(out, "images/p")] == [5]
    assert sum(counts[iteration] for iteration in range(2, 20)) <= 6 * 18


@pytest.mark.parametrize("seed", seeds(4, 40))
def test_each_picture_is_at_the_step_that_wrote_it_however_late_it_is_noticed(
    out, seed, monkeypatch
):
    """A clock of our own gives each iteration a second, and the scans come at random."""
    draw, clock, expected = random.Random(seed), [time.time() + 10], {}
    timeline = "chainer_tb._chainer.unedited.timeline"
    monkeypatch.setattr(f"{timeline}.time", types.SimpleNamespace(time=lambda: clock[0]))
    monkeypatch.setattr(ChangedFiles, "is_due", lambda self: draw.random() < 0.1)
    monkeypatch.setattr("chainer_tb._chainer.unedited.changed_files._MANY", draw.choice([32, 2000]))
    skew = time.time() - clock[0]  # So the files' clock is also behind ours, as a server's may be.
    for number in range(draw.choice([0, 20, 200])):
        os.utime(write_log(out / "p" / f"a{number}.png", picture(0)), (1000, 1000))

    def leg(shade, stop, resume=None):
        numbers = draw.sample(range(250), stop)

        def save(step):
            clock[0] += 1
            for tag in ("a", "b") if draw.random() < 0.5 else ():
                path = write_log(out / "p" / f"{tag}{numbers[step - 1]}.png", picture(shade + step))
                os.utime(path, (clock[0] + skew - 0.5,) * 2)
                os.utime(path.parent, (clock[0] + skew - 0.5,) * 2)
                expected[step] = shade + step

        more = TensorboardReport(), each_iteration(save, draw.choice([100, -200]))
        train(out, stop, *more, SavedImages(["p/*.png"]), log=stop, snapshot=15, resume=resume)
        assert shades(out, "images/p/a") == shades(out, "images/p/b") == sorted(expected.items())

    leg(0, 40)
    expected = {step: shade for step, shade in expected.items() if step <= 15}
    clock[0] += 100
    skew = time.time() - clock[0]
    leg(100, 50, resume=15)


def test_a_new_file_that_is_noticed_at_once_does_not_depend_on_its_time(out):
    for number in range(100):
        os.utime(write_log(out / "p" / f"old{number}.png", b""), (1000, 1000))

    def save(iteration):
        if iteration == 3:
            os.utime(write_log(out / "p" / "new.png", picture(1)), (2000, 2000))

    time.sleep(0.03)
    train(out, 5, TensorboardReport(), each_iteration(save), SavedImages(["p/*.png"]))
    assert steps(out / "tb", "images/p/new") == [3]
