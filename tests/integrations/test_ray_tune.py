import json

from tests.support.children import ROOT, python
from tests.support.events import assert_exact
from tests.support.training import log_file


def test_the_sweep_reports_to_tune_and_a_stopped_trial_keeps_exact_curves(out):
    done = python(ROOT / "examples" / "sweep_ray_tune.py", "--out", out, "--epoch", 6)
    assert "Best: {'lr': 0.0" in done.stdout
    epochs = {}
    for run in (out / "runs").iterdir():
        log = log_file(run)
        assert_exact(run / "tb", log)
        (result,) = out.glob(f"tune/*{run.name}*/result.json")
        losses = [json.loads(line)["main/loss"] for line in result.read_text().splitlines()]
        assert losses == [entry["main/loss"] for entry in log][: len(losses)] != []
        epochs[json.loads((run / "tb" / "config.json").read_text())["hparams"]["lr"]] = len(log)
    assert len(epochs) == 3 and epochs[1e-5] < 6 == max(epochs.values())
