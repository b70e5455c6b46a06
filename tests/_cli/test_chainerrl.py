"""ChainerRL's scores, and logs whose counter does not run on."""

import json
import math
import sys

import pytest

from tests._cli.test_log_files import curves
from tests.support.children import ROOT, python
from tests.support.command import convert, counts, write_log
from tests.support.events import read_events, scalars, steps
from tests.support.manual import samples

SCORES = "steps\tepisodes\telapsed\tmean\tq\n100\t2\t1.5\t10.0\tNone\n200\t4\t4.0\t12.5\t0.25\n"
COMMAS = SCORES.replace("\t", ",")
CURVES = {
    "episodes": [(100, 2), (200, 4)],
    "elapsed": [(100, 1.5), (200, 4)],
    "mean": [(100, 10), (200, 12.5)],
    "q": [(200, 0.25)],
}
FORMS = {
    "plain": SCORES,
    "CRLF": SCORES.replace("\n", "\r\n"),
    "CR": SCORES.replace("\n", "\r"),
    "BOM": SCORES.encode("utf-8-sig"),
    "UTF-16": SCORES.encode("utf-16"),
    "blank lines": "\n" + SCORES.replace("\n", "\n\t\n"),
    "a tab at each end": SCORES.replace("\n", "\t\n"),
    "quoted": "".join('"' + line.replace("\t", '"\t"') + '"\n' for line in SCORES.splitlines()),
    "an empty cell": SCORES.replace("None", ""),
    "the header twice": SCORES.replace("\n200", "\n" + SCORES.splitlines()[0] + "\n200"),
    "hand-written": SCORES.replace("steps", "step"),
    "notes": "Second try, with more steps\nlr\t0.01\n\n10 20\n" + SCORES + "Stopped by hand\n",
    "commas": "A title,,,,\r\n" + SCORES.replace("\t", ",").rstrip(),
    "semicolons": "sep=;\n" + SCORES.replace("\t", ";"),
    "decimal commas": SCORES.replace("\t", ";").replace(".", ","),
    "decimal commas and tabs": SCORES.replace(".", ","),
    "capitals": SCORES.replace("steps", "Steps").replace("mean", "MEAN"),
    "spaces": SCORES.replace("\t", "   "),
    "reversed": "".join("\t".join(line.split("\t")[::-1]) + "\n" for line in SCORES.splitlines()),
    "an index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(COMMAS.splitlines())),
    "two tables": SCORES.partition("200")[0] + "Resumed\nq,mean,elapsed,episodes,steps\n"
    "0.25,12.5,4,4,200\n",
    "an unknown step": "Notes\n" + SCORES.replace("steps", "t").replace("episodes", "games"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_curves_and_times(out, form):
    write_log(out / "scores.txt", FORMS[form])
    write_log(out / "args.txt", '{"env": "CartPole-v0", "password": "not-a-real-one"}')
    assert convert(out) == (0, counts(converted=1), [])
    assert {k.replace("games", "episodes"): v for k, v in scalars(out / "tb").items()} == CURVES
    times = [e.wall_time for e in read_events(out / "tb") if len(e.summary.value) > 2]
    assert times[1] - times[0] == pytest.approx(2.5, abs=1e-3)
    hparams = json.loads((out / "tb" / "config.json").read_text())["hparams"]
    assert hparams == {"env": "CartPole-v0", "password": "***"}


def test_a_file_cut_at_any_byte_gives_no_wrong_number(out):
    for size in range(len(SCORES)):
        write_log(out / "scores.txt", SCORES[:size])
        assert convert(out).summary in (counts(converted=1), counts(unchanged=1))
        shown = scalars(out / "tb")
        assert all(points == CURVES[tag][: len(points)] for tag, points in shown.items())
        assert len(shown.get("mean", [])) >= SCORES[:size].count("\n") - 1


def test_nan_is_a_point_and_text_gets_a_warning(out):
    write_log(out / "scores.txt", SCORES.replace("10.0", "nan").replace("0.25", "0,25"))
    (problem,) = convert(out).problems
    assert "'q'" in problem and math.isnan(scalars(out / "tb")["mean"][0][1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SCORES.replace("\t", ";").replace("200", "2.000"), "line 3: '2.000' seems to have"),
        (SCORES.replace("\t", ";").replace("12.5", "1.200,5"), "thousands separator"),
        (SCORES.partition("\n")[2], "column names"),
        (SCORES.replace("\tNone", ""), "line 2: 4 cells under 5"),
        (SCORES.replace("200", "2oo"), "line 3: the step '2oo'"),
        (SCORES.replace("\tq", "\tmean"), "two columns are called 'mean'"),
        (SCORES.replace("mean", "mé").encode("latin-1"), "UTF-8"),
    ],
    ids=range(7),
)
def test_anything_else_names_its_cause(out, content, cause):
    status, _, (problem,) = convert(write_log(out / "scores.txt", content))
    assert status == 1 and cause in problem


def test_an_args_txt_beside_an_ordinary_log_is_not_read(out):
    write_log(out / "args.txt", "Namespace(lr=1)")
    assert convert(write_log(out / "log", [{"iteration": 1, "a": 1}])).problems == []


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(1, 1), (1, 2), (2, 1), (2, 2), (3, 1)], [(1, 0), (2, 1), (3, 2), (4, 3), (5, 4)]),
        ([(0, 0), (0, 5), (1, 0), (1, 5)], [(0, 0), (5, 1), (6, 2), (11, 3)]),
        ([(1, 50), (2, 50), (3, 50)], [(50, 0), (100, 1), (150, 2)]),
        ([(0.5, 0), (1, 0)], [(0, 0), (1, 1)]),
        ([(1, 1), (1, 2), (2, 1), (2, 2), (3, 1), (2, 2)], [(1, 0), (2, 1), (3, 2), (4, 5)]),
    ],
    ids=["restarts", "from zero", "never moves", "always zero", "and a real resume"],
)
def test_while_the_epoch_rises_every_point_is_kept(tmp_path, pairs, expected):
    log = [{"epoch": epoch, "iteration": i, "loss": n} for n, (epoch, i) in enumerate(pairs)]
    found, problems = curves(tmp_path, log)
    assert found["loss"] == expected and "counting on" in problems[-1]


@pytest.mark.skipif(sys.version_info >= (3, 8), reason="ChainerRL installs on Python 3.7")
def test_the_manuals_step_hook_and_convert_on_the_real_chainerrl(tmp_path):
    (hook,) = [
        code
        for code in samples(ROOT / "docs" / "reference" / "integrations.md")
        if "chainerrl" in code
    ]
    setting = """
import chainer_tb, chainer, chainerrl, gym, numpy
env = gym.make("CartPole-v0")
q = chainerrl.q_functions.FCStateQFunctionWithDiscreteAction(4, 2, 8, 1)
explorer = chainerrl.explorers.ConstantEpsilonGreedy(0.5, env.action_space.sample)
agent = chainerrl.agents.DQN(
    q, chainer.optimizers.Adam().setup(q), chainerrl.replay_buffer.ReplayBuffer(999), 0.9,
    explorer, replay_start_size=40, phi=lambda x: x.astype(numpy.float32),
)
outdir = chainerrl.experiments.prepare_output_dir({"env": "CartPole-v0"}, "result", time_format="a")
steps = 300
"""
    python("-c", setting + hook, cwd=tmp_path)
    result = tmp_path / "result" / "a"
    assert steps(result / "tb", "agent/average_q") == [100, 200, 300]
    assert convert(result) == (0, counts(converted=1), [])
    rows = [line.split("\t") for line in (result / "scores.txt").read_text().splitlines()[1:]]
    assert scalars(result / "tb-scores.txt")["mean"] == [(int(r[0]), float(r[3])) for r in rows]
    assert rows and "CartPole" in (result / "tb-scores.txt" / "config.json").read_text()
