"""Under chainer-tb run, there is something to see even if an epoch outlasts the run."""

from chainer_tb import ParameterHistograms, TensorboardReport
from chainer_tb._chainer.trainer.triggers import Schedule
from chainer_tb._chainer.unedited.period import Period

import chainer
import pytest

from tests.support.command import command, run_script
from tests.support.events import steps
from tests.support.training import dataset, load, make_trainer

LONG_EPOCH = """
trainer = make_trainer(out, 210, log=0)
trainer.updater._iterators["main"] = chainer.iterators.SerialIterator(dataset() * 1000, 2)
trainer.run()
"""


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], [100, 200]), pytest.param(["--every", 70], [70, 140, 210], marks=pytest.mark.slow)],
)
def test_histograms_profiles_and_curves_in_a_long_epoch(out, flags, expected):
    run_script(out, LONG_EPOCH, "--histograms", "--profile", *flags)
    for tag in "main/predictor/l1/W/data", "profile/iterations_per_second", "main/loss":
        assert steps(out / "tb", tag) == expected


def test_the_default_goes_over_to_epochs_through_a_resume_and_skipped_batches(out):
    for stop, resume in (450, None), (1000, 300):
        histograms = ParameterHistograms(include="*/l1/b")
        histograms.trigger = Schedule(Period(None))
        trainer = make_trainer(out, stop, TensorboardReport(), histograms, log=500, snapshot=300)
        batches = chainer.iterators.SerialIterator(dataset() * 125, 1)
        trainer.updater._iterators["main"] = batches
        trainer.updater.converter = lambda batch, device, batches=batches: (
            chainer.dataset.concat_examples(batch + next(batches) + next(batches))
        )
        (load(trainer, resume) if resume else trainer).run()
    assert steps(out / "tb", "main/predictor/l1/b/data") == [100, 200, 334, 667, 1000]


@pytest.mark.parametrize("text", ["0", "-5", "1.5", "often"])
def test_a_wrong_period_is_refused(text):
    with pytest.raises(SystemExit, match="2"):
        command("run", f"--every={text}", "script.py")
