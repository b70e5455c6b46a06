"""What a laptop can do. `make test-install` runs this where Chainer is really not installed.

Elsewhere, each child Python is kept from importing it. A child uses the installed package.
"""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.board import Board, eventually
from tests.support.children import ROOT
from tests.support.command import running
from tests.support.events import curves_of, read_events, scalars

FORMAT_1 = ROOT / "tests" / "data" / "format-1"
COMMAND = "-m", "chainer_tb"
INSTALL = 'pip install "setuptools<74" wheel && pip install --no-build-isolation "chainer<8"'
NEED_CHAINER = {
    *("TensorboardReport", "CSVReport", "ForwardLog", "ModelGraph", "ParameterHistograms"),
    *("ProfileReport", "NonFiniteReport", "ObservationStatistics", "report"),
    *("name_scope", "within_name_scope", "NodeName", "LearningReport"),
}


@pytest.fixture(autouse=True)
def laptop(tmp_path, monkeypatch):
    """Works in a folder that has the results of a real training, as `result`."""
    shutil.copytree(FORMAT_1 / "trained", tmp_path / "result")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    if importlib.util.find_spec("chainer"):
        (tmp_path / "site").mkdir()
        (tmp_path / "site" / "sitecustomize.py").write_text(
            "import sys; sys.modules['chainer'] = None"
        )
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))


def python(*args, status=0):
    done = subprocess.run([sys.executable, *args], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def script(code):
    head = "import chainer_tb as tb, numpy as np, warnings\n"
    return python("-c", f"{head}warnings.simplefilter('error', tb.ChainerTBWarning)\n{code}")


def test_a_writer_writes_each_kind_and_resumes_by_step(tmp_path):
    script("""
for first, last in (1, 4), (3, 3):
    with tb.Writer("run", hparams={"lr": np.float32(0.5), "sizes": np.arange(2)}) as writer:
        for step in range(first, last + 1):
            writer.write({"loss": np.array(first), "lazy": lambda: 2}, step)
with tb.Writer("kinds") as writer:
    writer.write({
        "image": tb.Image(lambda: [np.zeros((3, 4, 4)), np.ones((3, 2, 2))]),
        "histogram": tb.Histogram(np.arange(9)),
        "text": tb.Text("a"),
        "audio": tb.Audio(np.zeros(9)),
        "video": tb.Video(np.zeros((2, 3, 4, 4))),
        "curve": tb.PRCurve([0, 1], [0.2, 0.9]),
        "mesh": tb.Mesh(np.eye(3)),
        "z": tb.Embedding(np.eye(3), np.arange(3)),
    }, 1)
""")
    assert scalars(tmp_path / "run")["loss"] == [(1, 1), (2, 1), (3, 3)]
    config = json.loads((tmp_path / "run" / "config.json").read_text())
    assert config["hparams"] == {"lr": 0.5, "sizes": [0, 1]} and "chainer" not in config["versions"]
    tags = {value.tag for event in read_events(tmp_path / "kinds") for value in event.summary.value}
    assert tags == {"image", "histogram", "text", "audio", "video", "curve", "mesh_VERTEX"}
    assert "z:00001" in (tmp_path / "kinds" / "projector_config.pbtxt").read_text()


def test_a_summary_writer_works_and_pandas_reads_it_back():
    said = script("""
from chainer_tb import *
for lr in 1, 2:
    with SummaryWriter(f"sweep/{lr}") as writer:
        writer.add_scalars("val", {"loss": 1 / lr}, 7)
        writer.add_image("grid", utils.make_grid(np.zeros((2, 3, 4, 4))))
        writer.add_histogram("h", np.arange(9), bins=3)
        writer.add_hparams({"lr": lr}, {})
embedding.add_embedding(np.eye(3), "embedding")
print(read("sweep")["value"].tolist(), compare("sweep")["lr"].tolist(), "report" in globals())
""")
    assert said == "[1.0, 0.5] [2, 1] False\n"


def test_the_commands_read_a_real_result_folder(tmp_path):
    assert re.fullmatch(r"chainer-tb [0-9.]+\n", python(*COMMAND, "--version"))
    table = python(*COMMAND, "compare", "result")
    assert "0.875" in table and "snapshot_iter_3" in table
    assert "result,validation/main/accuracy,4," in python(*COMMAND, "export", "result")
    (tmp_path / "old").mkdir()
    log = shutil.copy(tmp_path / "result" / "log", tmp_path / "old")
    assert "1 converted" in python(*COMMAND, "convert", "old")
    with open(log) as file:
        assert scalars(tmp_path / "old" / "tb") == curves_of(json.load(file))
    with running(*COMMAND, "watch", "result", env=None) as (_, output):
        eventually(lambda: "best validation/main/accuracy 0.875" in output())


@pytest.mark.parametrize(
    "words",
    [
        (*COMMAND, "view", "result", "--port", "0", "--no-browser"),
        (
            "-c",
            "import chainer_tb, time; print(chainer_tb.launch('result', port=0)); time.sleep(99)",
        ),
    ],
)
def test_the_board_serves_it(tmp_path, words):
    with running("-u", *words, env=None) as (_, output):
        board = Board(eventually(lambda: re.search(r"http://[0-9.:]+/\w{32}/", output()))[0])
        eventually(lambda: board.scalars("result"), scalars(tmp_path / "result" / "tb"))
        assert board.pins()[0] == "validation/main/accuracy"
        assert board.raw("plugin/runs/runs.js")


def test_help_shows_what_works():
    page = python("-c", "import chainer_tb; help(chainer_tb)")
    assert "class Writer" in page and re.search(r"compare\(\s*paths", page)
    assert "class TensorboardReport" not in page


def test_what_needs_chainer_says_how_to_install_it():
    said = script("""
for name in tb._MODULES:
    try:
        exec(f"from chainer_tb import {name}")
    except ImportError as error:
        print(name, error)
""")
    assert {line.split()[0] for line in said.splitlines()} == NEED_CHAINER
    assert all(INSTALL in line for line in said.splitlines())
    assert INSTALL in python("-c", "import chainer_tb; chainer_tb.TensorboardReport()", status=1)
    code = "import chainer_tb; chainer_tb.SummaryWriter('run').add_graph(None)"
    assert INSTALL in python("-c", code)


def test_run_says_so_too_before_the_script_starts(tmp_path):
    (tmp_path / "train.py").write_text("print('started')")
    os.mkdir("chainer")  # A folder of that name is no Chainer.
    (line,) = python(*COMMAND, "run", "train.py", status=1).splitlines()
    assert INSTALL in line
