"""`chainer-tb watch`, with a server of our own in the place of a chat service."""

import contextlib
import functools
import os
import random
import signal
import sys
import time

import chainer_tb
from chainer_tb._view.reading.sweep import Sweep

import chainer
import numpy as np
import pytest

from tests.support.board import eventually
from tests.support.chat import SECRET, service
from tests.support.command import command, on_terminal, running
from tests.support.events import event_files, tree
from tests.support.training import (
    TrialPruned,
    age,
    at,
    caught,
    clock_moved,
    dataset,
    forked,
    in_child,
    make_trainer,
    seeds,
    sigkill,
    throw,
    train,
)

WATCH = "-m", "chainer_tb", "watch"


def trial(out, *more, **options):
    report = chainer_tb.TensorboardReport()
    with contextlib.suppress(KeyError, TrialPruned):
        train(out, 12, report, *more, validate=True, snapshot=4, **options)


def waiting_trial(out, ready):
    with clock_moved(-610 if out.name == "hangs" else 0):
        trial(out, at(5, lambda: (ready(), time.sleep(600))))


def spoil(net, x, y):
    net.l2.b.array[...] = np.nan


@pytest.mark.slow
def test_each_ending_of_a_real_sweep_is_reported_once_and_the_winner_loads(out):
    trial(out / "earlier", seed=1)
    in_child(lambda: trial(out / "killed earlier", at(2, sigkill)))
    with contextlib.ExitStack() as stack:
        url, messages = stack.enter_context(service())
        process, output = stack.enter_context(running(*WATCH, out, "--notify", url))
        eventually(lambda: "earlier: finished; best validation/main/accuracy" in output())
        process.send_signal(signal.SIGSTOP)  # It would print only the first step that it sees.
        for name in "hangs", "runs", "killed":
            child = stack.enter_context(forked(functools.partial(waiting_trial, out / name)))
        process.send_signal(signal.SIGCONT)
        eventually(lambda: "killed: running at step 5" in output())
        os.kill(child, signal.SIGKILL)
        age(out / "hangs", 610)
        trial(out / "finishes", seed=2)
        trial(out / "raises", at(6, lambda: throw(KeyError("<!channel> \x1b"))))
        trial(out / "diverges", hook=spoil)
        trial(out / "pruned", at(5, lambda: throw(TrialPruned())))
        eventually(lambda: len("\n".join(messages).splitlines()), 5)
        table = chainer_tb.compare(out)
        time.sleep(6)
        process.terminate()
        assert process.wait() == 130 and SECRET not in output() and "\x1b" not in output()
        assert "pruned: pruned after step 5" in output()
    stall = "stalled after step 5: no write for 10 min, the process is idle"
    assert dict(zip(table["run"], zip(table["status"], table["detail"]))) == {
        "earlier": ("finished", ""),
        "killed earlier": ("killed", "killed after step 2"),
        "hangs": ("stalled", stall),
        "runs": ("running", "running at step 5"),
        "killed": ("killed", "killed after step 5"),
        "finishes": ("finished", ""),
        "raises": ("failed", "KeyError: '<!channel> \\x1b'"),
        "diverges": ("diverged", "diverged at step 2: main/loss is nan"),
        "pruned": ("pruned", "pruned after step 5"),
    }
    lines = sorted("\n".join(messages).splitlines())
    assert [line.partition("; best validation/main/accuracy ")[0] for line in lines] == [
        "diverges: diverged at step 2: main/loss is nan",
        "finishes: finished",
        f"hangs: {stall}",
        "killed: killed after step 5",
        "raises: failed: KeyError: '<!\u200bchannel> \\x1b'",
    ]
    assert len(messages) < 5 and all("; best " in line for line in lines)
    assert not any(SECRET.encode() in data for data in tree(out).values())

    trainer = make_trainer(out / "unused", 1)
    chainer.serializers.load_npz(table["snapshot"][0], trainer)
    model = trainer.updater.get_optimizer("main").target
    model(*chainer.dataset.concat_examples(dataset()))
    assert model.accuracy.array == table["best"][0]


@pytest.mark.slow
def test_a_failed_delivery_is_tried_again_and_costs_the_others_nothing(out):
    with service(refusals=1) as (flaky, late), service() as (sound, prompt):  # noqa: SIM117
        with running(*WATCH, out, "--notify", flaky, "--notify", sound) as (_, output):
            eventually(lambda: "does not exist. Waiting" in output() and "Not ranked" in output())
            trial(out)
            eventually(lambda: late)
            assert "--notify number 1 was not delivered" in output() and SECRET not in output()
    assert late == prompt and len(late) == 1 and late[0].startswith("result: finished; best ")


@pytest.mark.slow
def test_a_terminal_shows_the_table_and_keeps_it_current(out):
    def until(shown):
        if "1 finished" in shown and not (out / "1").exists():
            for number in range(1, 9):
                train(out / str(number), 2)
        return "9 finished" in shown

    train(out / "0", 2)
    screens = on_terminal("watch", out, until=until).split("\x1b[H")
    last = next(screen for screen in screens if "9 finished" in screen)
    assert "best_step" in last and "4 more runs" in last and last.count("\n") < 12


def test_a_wrong_url_is_refused_at_the_start_and_never_shown(out, capsys, monkeypatch):
    for url in f"nothing://{SECRET}", SECRET, f"slack://{SECRET}!":
        status, _, (problem,) = command("watch", out, "--notify", url)
        assert status == 1 and "--notify number 1 is not a URL" in problem and SECRET not in problem
    for words in ["--notfy"], []:
        with pytest.raises(SystemExit):
            chainer_tb._cli.main.main(["watch", str(out), *words, f"slack://{SECRET}"])
        assert SECRET not in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "chainer-tb[apprise]" in command("watch", out, "--notify", "json://127.0.0.1")[2][0]


@pytest.mark.parametrize("seed", seeds(3, 30))
def test_a_table_that_is_kept_current_equals_a_new_one(out, seed):
    draw, kept = random.Random(seed), Sweep([out], pytest.fail)

    def columns(sweep):
        sweep.refresh()
        return repr([sweep.table("loss", way).columns() for way in ("min", "max")])

    for _ in range(5):
        with chainer_tb.Writer(out) as writer:
            for step in range(draw.randint(1, 12), draw.randint(10, 20)):
                writer.write({"loss": draw.choice([1, 2, 3, np.nan, np.inf])}, step)
                if draw.random() < 0.5:
                    assert columns(kept) == columns(Sweep([out], pytest.fail))
        assert columns(kept) == columns(Sweep([out], pytest.fail))


def test_only_what_was_appended_is_read(out):
    sweep = Sweep([out], pytest.fail)  # It would warn of the damage.
    with chainer_tb.Writer(out) as writer:
        for step in range(1, 6):
            writer.write({"loss": 1}, step)
            sweep.refresh()
            assert sweep.table().rows[0].last_step == step
            with event_files(out)[-1].open("r+b") as file:
                file.write(b"damage")
    with caught() as messages:
        chainer_tb.read(out)
    assert "damaged" in messages[0]


def test_a_url_may_come_from_the_environment(out, monkeypatch):
    monkeypatch.setenv("CHAINER_TB_NOTIFY", f"json://127.0.0.1 nothing://{SECRET}")
    status, _, (problem,) = command("watch", out)
    assert status == 1 and "CHAINER_TB_NOTIFY number 2 is not" in problem and SECRET not in problem
