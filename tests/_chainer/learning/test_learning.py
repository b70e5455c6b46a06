import re

import chainer_tb
from chainer_tb import LearningReport, TensorboardReport
from chainer_tb._chainer.learning.checks.data import ConstantInputs

import chainer
import numpy as np
import pytest

from tests._chainer.learning.faulty_runs import FAULTY
from tests._chainer.learning.sound_runs import SOUND
from tests.support.children import ROOT
from tests.support.events import steps, values
from tests.support.manual import PRELUDE, samples
from tests.support.training import caught, load, saved

PAGE = "chainer_tb/learning"


def run(make, out, report=None, seed=0):
    """The trainer, and its warnings."""
    np.random.seed(seed)
    trainer = make(out)
    for each in (TensorboardReport(), LearningReport() if report is None else report):
        each and trainer.extend(each)
    with caught() as messages:
        trainer.run()
    return trainer, messages


def page(out):
    return values(out / "tb", PAGE)[-1][1].tensor.string_val[0].decode()


def half_of_them(table):
    """The others are slow."""
    return [pytest.param(name, marks=[pytest.mark.slow] * (n % 2)) for n, name in enumerate(table)]


@pytest.mark.parametrize("name", half_of_them(FAULTY))
def test_a_fault_gets_one_warning_that_names_it(out, name):
    make, expected = FAULTY[name]
    (message,) = run(make, out)[1]
    assert re.search(expected, message), message
    detail = chainer_tb.compare(out, "elapsed_time").iloc[0]["detail"]
    assert message.startswith(detail.partition(";")[0]) and detail


@pytest.mark.parametrize("name", half_of_them(SOUND))
def test_a_sound_run_gets_none(out, name):
    assert run(SOUND[name], out)[1] == []
    assert page(out).startswith("<p><strong>No fault was found.")


def test_the_sample_in_the_manual_finds_that_validation_repeats_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = samples(ROOT / "docs" / "reference" / "learning.md")
    with caught() as messages:
        exec(f"{PRELUDE}{code}trainer.run()", {})
    assert [each[:31] for each in messages] == ["8 of 8 examples that were check"]


def test_the_page_lists_what_was_checked_and_what_was_not(out):
    run(SOUND["a_perceptual_loss"], out)
    rows = dict(re.findall("<tr><td>(\\w+)</td>.*?</td><td><code>(.*?)<", page(out)))
    assert rows["never_cleared"] == rows["no_gradient"] == "not found"
    assert rows["train_mode"] == "not checked: no evaluation was seen" and len(rows) == 17
    assert chainer_tb.compare(out, "elapsed_time").iloc[0]["detail"] == ""


@pytest.mark.parametrize("ignore", [None, "no_gradient", "*/first", ["no_gradient:main/*"]])
def test_the_warning_shows_how_to_ignore_it(out, ignore):
    make, _ = FAULTY["a_cut_by_numpy_code"]
    (shown,) = re.findall(r"LearningReport\(.*\)", run(make, out)[1][0])
    report = eval(shown) if ignore is None else LearningReport(ignore=ignore)
    assert run(make, out, report)[1] == []
    assert "Ignored: no_gradient:main/predictor/first" in page(out)
    assert len(run(make, out, LearningReport(ignore="main/predictor/second"))[1]) == 1


def test_a_wrong_ignore_is_refused():
    with pytest.raises(ValueError, match="no check called 'cut'"):
        LearningReport(ignore="cut:main")
    with pytest.raises(TypeError, match="ignore takes a name"):
        LearningReport(ignore=[chainer.Link()])


def test_it_changes_no_number_and_draws_no_random_one(out):
    def state(report):
        trainer, _ = run(FAULTY["a_leak_beneath_augmentation"][0], out, report)
        arrays = saved(trainer.updater).items()
        return {k: v.tobytes() for k, v in arrays if v.dtype != object}, np.random.rand()

    assert state(False) == state(LearningReport()) and not chainer.get_function_hooks()


def test_a_fault_that_is_fixed_before_a_resume_leaves_the_page(out):
    def make(name, stop):
        trainer = (SOUND.get(name) or FAULTY[name][0])(out)
        trainer.stop_trigger = chainer.training.get_trigger((stop, "iteration"))
        trainer.extend(chainer.training.extensions.snapshot(), trigger=(20, "iteration"))
        for each in TensorboardReport(), LearningReport():
            trainer.extend(each)
        return trainer

    with caught() as messages:
        make("cleared_inside_an_accumulation", 20).run()
        load(make("adversarial_training", 40), 20).run()
    assert len(messages) == 1 and "No fault was found" in page(out)
    assert steps(out / "tb", PAGE) == sorted(set(steps(out / "tb", PAGE)))


def test_a_check_that_fails_costs_one_warning(out, monkeypatch):
    monkeypatch.setattr(ConstantInputs, "before_backward", lambda *_: 1 / 0)
    trainer, (message,) = run(SOUND["a_cnn"], out)
    assert trainer.updater.iteration == 70 and "ZeroDivisionError" in message
    assert "not checked: the checks failed" in page(out)


def test_an_extension_is_not_blamed_for_the_model_that_the_next_one_runs(out):
    def make(out):
        trainer = FAULTY["an_accuracy_by_numpy_in_train_mode"][0](out)
        first = trainer.get_extension("test")
        trainer.extend(lambda _: None, "idle", priority=first.priority + 1)
        return trainer

    (message,) = run(make, out)[1]
    assert "for the evaluation test," in message
