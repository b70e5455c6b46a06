import os
import signal

import chainer_tb

import chainer
import optuna
import pytest

from tests.support.board import eventually
from tests.support.children import ROOT, python
from tests.support.command import RUN, command, running
from tests.support.manual import recipe


def test_a_study_with_two_workers_is_stopped_and_continued_and_every_trial_is_a_row(out):
    storage = f"sqlite:///{out.parent}/study.db"
    words = *RUN, ROOT / "tests" / "scripts" / "study.py", "--out", out, "--storage", storage
    with running(*words, "--trials", 99, "--slow-from", 8, start_new_session=True) as (job, output):
        try:
            eventually(lambda: output().count("a slow trial"), 2)
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    assert "no Trainer" not in python(*words, "--trials", 3).stderr

    trials = optuna.load_study(study_name="s", storage=storage).trials
    assert {trial.state.name for trial in trials} == {"COMPLETE", "PRUNED", "RUNNING"}
    table = chainer_tb.compare(out, "main/loss")
    rows = {row["Trainer.main.lr"]: row for _, row in table.iterrows()}
    assert len(table) == len(trials) == 16 and rows.keys() == {t.params["lr"] for t in trials}
    for trial in trials:
        row = rows[trial.params["lr"]]
        assert row["last_step"] == 5 * max(trial.intermediate_values, default=1)
        assert (row["status"] == "finished") == (trial.state.name == "COMPLETE")
        expected = {"COMPLETE": "", "PRUNED": "pruned", "RUNNING": "killed"}[trial.state.name]
        assert row["detail"][:6] == expected
        if trial.value is not None:
            assert row["last"] == pytest.approx(trial.value)
    assert not list(out.glob("*/set-aside"))


def test_the_recipe_loads_the_model_that_won_the_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(str(ROOT / "examples"))
    swept, loaded = {}, {}
    for code, names in zip(recipe("An Optuna sweep"), (swept, loaded)):
        exec(code, names)
    winner = swept["study"].best_trial
    # Two trials may share the best score.
    best = {f"trial{t.number}" for t in swept["study"].trials if t.value == winner.value}
    assert loaded["best"]["run"] in best
    loaded["model"](*chainer.dataset.concat_examples(swept["test"]))
    assert float(loaded["model"].accuracy.data) == pytest.approx(winner.value)
    status, table, problems = command("compare", "sweep")
    assert (status, problems, table.count("\ntrial")) == (0, [], 8)
