"""Each released commit trains and crashes for real, and this one reads and resumes its run."""

import os
import subprocess
import sys

import chainer_tb

import pytest
from chainer.serializers import load_npz

from tests.support.board import Board, eventually
from tests.support.children import ROOT, child_env
from tests.support.events import curves_of, read_events, scalars, steps, tree
from tests.support.training import log_of, reporter, train

pytestmark = pytest.mark.slow

RELEASES = [
    "52c257425095203fbd24db245391bfa837ec0eeb",
    "2023c883acbd04092bbba290d9f73a08f10ea87c",
    "da4228882466e67107314707690c6755c81e04dd",
]


def job(out, stop, *more, **options):
    """With every extension that the imported version has."""
    names = "CSVReport", "ModelGraph", "ParameterHistograms", "ProfileReport", "NonFiniteReport"
    ours = [getattr(chainer_tb, name)() for name in names if hasattr(chainer_tb, name)]
    ours += [chainer_tb.TensorboardReport(hparams={"lr": 0.1}), chainer_tb.ForwardLog(len)]
    values = reporter(lambda i: {"text": chainer_tb.Text(i), "z": chainer_tb.Embedding([[i, i]])})
    return train(out, stop, *ours, values, *more, validate=True, snapshot=3, **options)


def run_with(release, folder, code):
    archive = subprocess.run(
        ["git", "archive", release, "chainer_tb"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the git history")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    head = f"""import chainer_tb
assert chainer_tb.__file__.startswith({str(folder)!r})
from tests.support.training import *
from tests.test_releases import job
"""
    environment = child_env(PYTHONPATH=os.pathsep.join([str(folder), str(ROOT)]))
    command = [sys.executable, "-c", head + code]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True
    ).stderr


@pytest.mark.parametrize("release", RELEASES, ids=lambda commit: commit[:7])
def test_a_crashed_training_resumes_exactly(tmp_path, out, release):
    said = run_with(release, tmp_path, "job('result', 9, at(8, lambda: throw(KeyError('x'))))")
    assert said.endswith("KeyError: 'x'\n")
    (row,) = chainer_tb.compare(out).to_dict("records")
    assert row["last_step"] == 8 and "snapshot_iter_" in row["snapshot"]
    if release != RELEASES[0]:  # That one kept no status.
        assert row["status"] == "failed" and row["detail"].startswith("KeyError: 'x'")
    for resume in 3, 6:  # The second brings back what the first has set aside.
        log = log_of(job(out, resume + 2, resume=resume))
        curves, expected = scalars(out / "tb"), curves_of(log)
        assert {tag: curves[tag] for tag in expected} == expected
        assert steps(out / "tb", "text") == list(range(1, resume + 3))
        assert (out / "tb" / "projector_config.pbtxt").read_text().count("z:") == resume + 2
        assert sum(bool(event.graph_def) for event in read_events(out / "tb")) == 1
        assert len((out / "progress.csv").read_text().splitlines()) == 1 + len(log)
        assert not steps(out / "tb", "chainer_tb/crash")


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda commit: commit[:7])
def test_a_killed_loop_resumes_by_step_and_from_its_snapshot(tmp_path, out, release):
    code = """
writer = chainer_tb.Writer("result")
for step in range(1, 9):
    writer.write({"loss": 1}, step)
    if step == 6:
        chainer.serializers.save_npz("writer.npz", writer)
sigkill()
"""
    run_with(release, tmp_path, code)
    with chainer_tb.Writer(out) as writer:
        writer.write({"loss": 2}, 3)
    assert scalars(out) == {"loss": [(1, 1), (2, 1), (3, 2)]}
    with chainer_tb.Writer(out) as writer:
        load_npz(str(tmp_path / "writer.npz"), writer)
    assert scalars(out) == {"loss": [(step, 1) for step in range(1, 7)]}


def test_the_secrets_that_a_release_wrote_reach_no_table_and_no_page(tmp_path, out):
    code = """
for name, pin in ("a", 73914628), ("b", 73914629):
    hparams = {"db_pass": "n0t-real" + name, "password": pin, "url": "db://a?token=n0t-real-too"}
    hparams["env"] = [{"name": "API_KEY", "value": "n0t-real-key"}]
    error = KeyError(f"n0t-real{name} at postgres://me:n0t-real-either@db.invalid")
    with contextlib.suppress(KeyError):
        report = chainer_tb.TensorboardReport(hparams={**hparams, "width": 5})
        train("result/" + name, 3, report, at(2, lambda: throw(error)))
"""
    run_with(RELEASES[-1], tmp_path, code)
    before = tree(out)
    assert any(b"n0t-real" in content for content, _ in before.values())
    with chainer_tb.launch(out, port=0) as server:
        board = Board(server.url)
        pages = [
            eventually(lambda tag=tag: board.get("plugin/text/text", run="a", tag=tag))[0]["text"]
            for tag in ("chainer_tb/crash", "chainer_tb/config")
        ]
        eventually(lambda: len(board.hparams()), 2)
        columns = board.get("plugin/hparams/experiment", {"experimentName": ""})
        shown = [*pages, board.hparams(), columns, board.get("plugin/runs/table")]
    assert "*** at postgres://***@db.invalid" in pages[0] and "<code>5</code>" in pages[1]
    assert shown[2]["a"]["hparams"] == {
        "db_pass": "***",
        "password": "***",
        "url": "db://a?token=***",
        "env": '[{"name": "API_KEY", "value": "***"}]',
        "width": 5,
    }
    shown = f"{shown}{chainer_tb.compare(out).to_csv()}"
    assert "n0t-real" not in shown and "7391462" not in shown and tree(out) == before
