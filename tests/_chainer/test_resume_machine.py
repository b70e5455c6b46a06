"""Any series of training, snapshots, crashes and resumes leaves exact charts."""

import os
import shutil
import tempfile
from pathlib import Path

import chainer_tb

import pytest
from chainer.training import extensions
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from tests.support import events
from tests.support.training import at, in_child, load, log_file, make_trainer, reporter, sigkill


class Job(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.out = Path(tempfile.mkdtemp())
        self.folder = self.out / "tb"
        self.live = events.accumulator(self.folder)
        self.runs = 0
        #: For each snapshot, the run that reported at each of its iterations.
        self.snapshots = {}
        #: The snapshots whose reported values were destroyed.
        self.harmed = set()
        self.ever_shown = set()

    def teardown(self):
        shutil.rmtree(self.out)

    @rule(
        data=st.data(),
        length=st.integers(1, 7),
        period=st.integers(1, 3),
        own_period=st.sampled_from([1, 1, 4]),
        crash=st.booleans(),
        torn=st.sampled_from([0, 0, 5, 20]),
    )
    def train(self, data, length, period, own_period, crash, torn):
        self.runs = run = self.runs + 1
        resume = data.draw(st.sampled_from([*reversed(list(self.snapshots)), None]))
        authors = self.snapshots.get(resume, [])
        start, stop = len(authors), len(authors) + length
        trainer = make_trainer(
            self.out, stop, reporter(lambda _: {"run": run}), validate=True, seed=run
        )
        trainer.extend(chainer_tb.TensorboardReport(), trigger=(own_period, "iteration"))
        name = f"snapshot_iter_{run}-{{.updater.iteration}}"
        trainer.extend(extensions.snapshot(filename=name), trigger=(period, "iteration"))
        if resume:
            load(trainer, resume)
        if crash:
            trainer.extend(at(stop + 1, sigkill, priority=999))
            trainer.stop_trigger.period += 1
        assert in_child(trainer.run) == crash

        authors = authors + [run] * length
        new = {f"{run}-{i}": authors[:i] for i in range(start + 1, stop + 1) if i % period == 0}
        self.snapshots.update(new)
        shown = events.scalars(self.folder)
        reported = shown["run"]
        if resume in self.harmed:
            self.harmed.update(new)
            assert set(reported) <= set(enumerate(authors, 1))
            assert reported == sorted(set(reported))
        else:
            assert reported == list(enumerate(authors, 1))
        assert shown == {**events.curves_of(log_file(self.out)), "run": reported}
        assert events.loaded_scalars(events.accumulator(self.folder)) == shown
        assert events.loaded_scalars(self.live) == shown
        self.ever_shown.update(shown["main/loss"])
        aside = events.scalars_in(events.set_aside(self.folder)).get("main/loss", [])
        assert self.ever_shown == {*shown["main/loss"], *aside}
        last = events.event_files(self.folder)[-1]
        with last.open("ab") as file:
            file.write(last.read_bytes()[:torn])

    @precondition(lambda self: self.runs % 4 == 3)
    @rule()
    def empty_the_folder(self):
        for path in self.folder.rglob("*"):
            if path.is_file():
                os.remove(path)
        self.harmed.update(self.snapshots)
        self.ever_shown.clear()
        self.live = events.accumulator(self.folder)
        self.runs += 1


@pytest.mark.parametrize(
    "examples", [3, pytest.param(25, marks=[pytest.mark.slow, pytest.mark.exhaustive])]
)
def test_any_series_of_jobs(examples):
    run_state_machine_as_test(Job, settings=settings(max_examples=examples, stateful_step_count=10))
