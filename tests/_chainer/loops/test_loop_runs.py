"""A loop's folder, settings and status, the command's flags, and scripts that need no help."""

import json
import os

import chainer_tb

import pytest

from tests._chainer.test_model_views import graph
from tests._chainer.unedited.test_run import plain
from tests.support.board import Board, eventually
from tests.support.children import ROOT, child_env, python
from tests.support.command import RUN, running, write_log
from tests.support.events import scalars, steps, values
from tests.support.loops import PARTS, check, truth_in
from tests.support.training import CHAINER, needs

ARGUMENTS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument(sys.argv[1])
(given,) = vars(parser.parse_args()).values()
"""
TRAIN = "net, opt = make()\nfor step in 1, 2: update(net, opt, step)\n"


def hparams(run):
    return json.loads((run / "config.json").read_text())["hparams"]


def runs_in(folder):
    return sorted({str(each.parent.relative_to(folder)) for each in folder.glob("**/*tfevents*")})


@pytest.mark.parametrize(
    ("flag", "value", "run"),
    [
        ("--out", "mine", "mine/tb"),
        ("--output-dir", "a/lr0.1", "a/lr0.1/tb"),
        ("--save_dir", "mine", "mine/tb"),
        ("--out", "model.npz", "result/tb"),
        ("--dropout", "mine", "result/tb"),
        ("--out", "s3://bucket/a", "result/tb"),
    ],
)
def test_the_folder_is_under_the_output_argument(loop, tmp_path, flag, value, run):
    check(tmp_path / run, loop(ARGUMENTS + TRAIN, flag, value))
    assert hparams(tmp_path / run)[flag[2:].replace("-", "_")] == value


def test_a_settings_file_is_recorded_and_may_name_the_folder(loop, tmp_path):
    (tmp_path / "c.json").write_text('{"outdir": "mine", "password": "hunter2hunter2"}')
    loop(ARGUMENTS + TRAIN, "--config", "c.json")
    found = hparams(tmp_path / "mine" / "tb")
    assert found["config.password"] == "***" and found["Loop"]["main"]["alpha"] == 0.05


@pytest.mark.parametrize(
    ("value", "later", "run"),
    [
        ("mine", "os.mkdir(out), save_npz(out + '/w', net)", "mine/tb"),
        ("result/a", "os.mkdir('result'), os.mkdir(out)", "result/a/tb"),
        ("model", "save_npz(out, net)", "result/tb"),
        ("model", "save_npz(out + '.npz', net)", "model/tb"),
    ],
)
def test_a_path_that_the_script_makes_later_is_left_to_it(loop, tmp_path, value, later, run):
    code = f"{ARGUMENTS}{TRAIN}save_npz('early', net)\nout = given\n{later}\nupdate(net, opt, 3)"
    check(tmp_path / run, loop(code, "--out", value, says="for as long as"))
    best = chainer_tb.compare(tmp_path / run).iloc[0]
    assert runs_in(tmp_path) == [run] and best["status"] == "finished"
    assert os.path.exists(best["snapshot"])


def test_a_folder_that_the_script_makes_only_if_it_is_missing_is_used_at_once(loop, tmp_path):
    later = "out = given\nif not os.path.isdir(out):\n    os.makedirs(out)"
    check(tmp_path / "mine" / "tb", loop(ARGUMENTS + TRAIN + later, "--out", "mine"))


def test_a_crash_has_its_status_and_page(loop, tb):
    check(tb, loop(TRAIN + "note('eval/loss', 2, score(net))\n{}['label']", fails=True))
    assert chainer_tb.compare(tb).iloc[0]["detail"] == "KeyError: 'label'"
    assert b"{}['label']" in values(tb, "chainer_tb/crash")[0][1].tensor.string_val[0]


def test_a_crash_before_the_first_update_is_a_failed_run(loop, tb):
    loop("net, opt = make()\nnet(X[:, :5])", fails=True)
    assert chainer_tb.compare(tb).iloc[0]["status"] == "failed"
    check(tb, loop(TRAIN, says="set-aside"))


@pytest.mark.parametrize(
    ("handler", "first"), [("", "finished"), ("try: 0\nexcept OSError: 0", "ended")]
)
def test_an_earlier_fold_has_finished_only_if_no_error_can_have_been_caught(
    tmp_path, handler, first
):
    script = write_log(tmp_path / "train.py", PARTS + TRAIN * 2 + handler + "\n1 / 0")
    python(*RUN, script, cwd=tmp_path, check=False)
    table = chainer_tb.compare(tmp_path / "result").sort_values("path")
    assert list(table["status"]) == [first, "failed"]


def test_one_evaluation_before_training_does_not_rank_the_runs(loop, tb):
    loop("net, opt = make()\nscore(net)\nfor step in 1, 2: update(net, opt, step), score(net)")
    assert chainer_tb.compare(tb).iloc[0]["best_step"] == 2


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    "writer",
    [
        "chainer_tb.Writer('own').write({'loss': 1}, 1)",
        "chainer_tb.SummaryWriter('own').add_scalar('loss', 1, 1)",
        "tensorboardX.SummaryWriter('own').close()",
    ],
)
def test_a_writer_gets_the_arguments_and_no_second_copy(loop, tmp_path, writer, is_late):
    code = f"import chainer_tb, tensorboardX\n{ARGUMENTS}{TRAIN * is_late}{writer}\n{TRAIN}"
    loop(code, "--rate", "a")
    assert runs_in(tmp_path) == ["own"]
    if "chainer_tb" in writer:
        loop(code, "--rate", "b", says="set-aside")
        scoring = "import chainer_tb\nchainer_tb.Writer('own').write({'test': 1}, 1)"
        loop(ARGUMENTS + scoring, "--batch", "1")
        assert hparams(tmp_path / "own") == {"rate": "b"}


def test_a_trainer_after_a_warm_up_is_recorded_alone(loop, tb, tmp_path):
    code = (
        f"{TRAIN}from tests.support.training import make_trainer\nmake_trainer('result', 3).run()\n"
    )
    loop(code + TRAIN)
    loop(code + TRAIN, says="run is")
    assert runs_in(tmp_path) == ["result/tb"] and "train/loss" not in scalars(tb)


def test_chainerrl_gets_no_run_and_no_message(tmp_path):
    write_log(tmp_path / "chainerrl" / "__init__.py", "def act(update):\n    update()")
    code = "import chainerrl\nnet, opt = make()\nchainerrl.act(lambda: update(net, opt, 1))"
    assert not python(*RUN, write_log(tmp_path / "train.py", PARTS + code), cwd=tmp_path).stderr
    assert not runs_in(tmp_path)


def test_the_graph_histograms_and_pictures(tmp_path, tb):
    code = """
import PIL.Image
net, opt = make()
for step in range(1, 206):
    opt.update(score, net)
    step in (3, 205) and PIL.Image.new("L", (2, 2), step).save(f"sample{step}.png")
"""
    flags = "--histograms", "--images", "sample*.png", "--profile", "--non-finite"
    done = python(*RUN, *flags, write_log(tmp_path / "train.py", PARTS + code), cwd=tmp_path)
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["--profile", "--non-finite"]
    assert "main/0/W" in graph(tb.parent)
    assert steps(tb, "main/0/W/grad") == [1, 100, 200, 205]
    assert steps(tb, "images/sample") == [3, 205]


def test_a_gans_graph_has_both_models(loop, tb):
    loop("""
gen, dis = L.Linear(6, 6), L.Linear(6, 1)
first, second = (chainer.optimizers.SGD().setup(each) for each in (gen, dis))
second.update(lambda: F.sum(dis(X))), first.update(lambda: F.sum(dis(gen(X))))
""")
    assert {"gen/W", "dis/W"} <= {*graph(tb.parent)}


@pytest.mark.slow
def test_view_serves_the_loop_while_it_runs(tmp_path):
    script = write_log(tmp_path / "train.py", PARTS + TRAIN + "import time\ntime.sleep(60)")
    with running(*RUN, "--view", "--no-token", "--port", 0, script, cwd=tmp_path) as (_, output):
        url = eventually(lambda: output().partition("is at ")[2].strip())
        eventually(lambda: len(Board(url).scalars("result")["train/loss"]), 2)


@pytest.mark.slow
def test_weights_random_state_files_and_output_are_the_same(tmp_path, monkeypatch):
    code = """
import pickle, random, warnings, zlib
random.seed(0), warnings.simplefilter("always")
model = L.Classifier(chainer.Sequential(L.Linear(6, 8), F.dropout, L.Linear(8, 2)))
opt = chainer.optimizers.Adam().setup(model)
for step in range(5):
    opt.update(model, X, T), model(X, T), save_npz("w", model), load_npz("w", model)
print([(key, zlib.crc32(each)) for key, each in sorted(np.load("w").items())])
print(np.random.rand(), random.random(), model.loss)
print(b"chainer_tb" in pickle.dumps([save_npz, opt.hyperparam, model.predictor[0]]))
"""
    monkeypatch.chdir(tmp_path)
    script = write_log(tmp_path / "train.py", PARTS + code)
    ours = python(*RUN, "--histograms", script, cwd=tmp_path)
    assert (ours.stdout, ours.stderr) == (plain(script).stdout, "")


@needs(CHAINER >= 7, "support for the version of CuPy that the stand-in follows")
@pytest.mark.slow
def test_on_a_gpu_values_wait_and_are_fetched_together_once_a_second(tmp_path, tb):
    code = """
import cupy, time
clock = [0.0]
time.monotonic = lambda: clock[0]
lossfun = lambda y, t: F.mean_squared_error(y, y * 0)
model = L.Classifier(make()[0], lossfun).to_device("@cupy:1")
opt = chainer.optimizers.SGD().setup(model)
x, t = (chainer.backends.cuda.to_gpu(each, 1) for each in (X, T))
kept, transfers = [], []
for step in range(1, 13):
    clock[0], before = step * 0.25, cupy.stats["transfer"]
    opt.update(model, x, t)
    kept += [("train/loss", step, model.loss * 1), ("train/accuracy", step, model.accuracy * 1)]
    with x.device:
        model.loss.array[...] += 1
        for _ in 1, 2:
            model(x[:9], t[:9])
        kept += [("eval/loss", step, model.loss), ("eval/accuracy", step, model.accuracy)]
    transfers.append(cupy.stats["transfer"] - before)
assert transfers == [1, 0, 0, 0] * 3, transfers
[note(tag, step, value.array.get()) for tag, step, value in kept]
"""
    path = os.pathsep.join([str(ROOT / "tests" / "_chainer" / "devices" / "gpu_double"), str(ROOT)])
    script = write_log(tmp_path / "train.py", PARTS + code)
    with running(*RUN, script, cwd=tmp_path, env=child_env(PYTHONPATH=path)) as (process, output):
        assert process.wait(60) == 0 and "chainer_tb:" not in output(), output()
    check(tb, truth_in(tmp_path))
