"""Without hparams, the report records what the trainer knows."""

import json

import chainer_tb
from chainer_tb import TensorboardReport

import chainer
import chainer.links as L
import pytest
from chainer.training import extensions

from tests.support.board import eventually, serve
from tests.support.events import accumulator, assert_exact, set_aside
from tests.support.training import (
    CHAINER,
    Net,
    caught,
    load,
    log_of,
    make_trainer,
    needs,
    throw,
    train,
)

PLAIN = {"batch_size": 2, "main": {"optimizer": "SGD", "lr": 0.1}, "parameters": 32}


def hparams(out):
    return json.loads((out / "tb" / "config.json").read_text())["hparams"]


def lazy_net(hook=None):
    net = Net(hook)
    del net.l1
    with net.init_scope():
        net.l1, net.unused = L.Linear(None, 5), L.Linear(None, 7, nobias=True)
    return net


def test_each_optimizer_with_its_hooks_and_shared_parameters_once(out):
    trainer = make_trainer(out, 2, TensorboardReport())
    main = trainer.updater.get_optimizer("main")
    main.add_hook(chainer.optimizer.WeightDecay(0.25))
    main.add_hook(chainer.optimizer.GradientClipping(5), "clip")
    main.add_hook(lambda optimizer: None, "own", "post")
    other = chainer.optimizers.MomentumSGD(0.5).setup(main.target.predictor.l2)
    trainer.updater.get_all_optimizers = lambda: {"main": main, "dis": other}
    trainer.run()
    hooks = {"hooks": "WeightDecay, clip, own", "WeightDecay": {"rate": 0.25}}
    assert hparams(out)["Trainer"] == {
        **PLAIN,
        "main": {**PLAIN["main"], **hooks, "clip": {"threshold": 5}},
        "dis": {"optimizer": "MomentumSGD", "lr": 0.5, "momentum": 0.9},
    }


@pytest.mark.parametrize("given", [{}, {"a": 1}])
def test_given_hparams_stand_alone(out, given):
    train(out, 2, TensorboardReport(hparams=given))
    assert hparams(out) == given


@pytest.mark.slow
def test_links_that_get_their_size_late_are_counted_on_a_live_board(out, loader):
    out.mkdir()
    with serve(out, loader) as board:
        trainer = train(out, 3, net=lazy_net())
        eventually(lambda: board.hparams()["tb"]["hparams"]["Trainer.parameters"], 32)
    assert_exact(out / "tb", log_of(trainer))
    assert hparams(out) == {"Trainer": PLAIN} and not set_aside(out / "tb")
    assert accumulator(out / "tb").Reload().Tensors("chainer_tb/config")


def test_a_run_that_fails_in_its_first_update_has_all_but_the_count(out):
    with pytest.raises(KeyError):
        train(out, 3, net=lazy_net(lambda *_: throw(KeyError())))
    assert hparams(out) == {"Trainer": {"batch_size": 2, "main": PLAIN["main"]}}


@pytest.mark.parametrize("first", [[TensorboardReport], []], ids=["with the report", "without"])
@pytest.mark.parametrize(
    "way", ["load_npz", pytest.param("autoload", marks=needs(CHAINER >= 7, "autoload"))]
)
def test_a_schedule_and_a_resume_in_it_change_nothing(out, first, way):
    make_trainer(
        out, 4, extensions.ExponentialShift("lr", 0.5), *(k() for k in first), snapshot=4
    ).run()
    trainer = make_trainer(out, 6, extensions.ExponentialShift("lr", 0.5), TensorboardReport())
    if way == "autoload":
        trainer.extend(extensions.snapshot(autoload=True), trigger=(4, "iteration"))
    else:
        load(trainer, 4)
    trainer.run()
    assert trainer.updater.get_optimizer("main").lr == 0.1 / 2**6
    assert hparams(out) == {"Trainer": PLAIN} and not set_aside(out / "tb")


def test_a_resume_with_another_rate_keeps_the_first_and_a_new_run_does_not(out):
    train(out, 2, snapshot=2)
    train(out, 4, resume=2, seed=100)
    assert hparams(out)["Trainer"]["main"]["lr"] == 0.1
    train(out, 4, seed=100)
    assert hparams(out)["Trainer"]["main"]["lr"] == 0.2


def test_trials_that_begin_from_another_runs_snapshot_show_their_own_rate(out):
    train(out, 2, snapshot=2)
    load(make_trainer(out / "tuned", 4, TensorboardReport(), seed=100), 2, out).run()
    assert hparams(out / "tuned")["Trainer"]["main"]["lr"] == 0.2


def test_an_optimizer_that_cannot_be_read_costs_a_warning(out):
    trainer = make_trainer(out, 2, TensorboardReport())
    main = trainer.updater.get_optimizer("main")
    trainer.updater.get_all_optimizers = lambda: {"main": main, "odd": object()}
    with caught() as messages:
        trainer.run()
    assert len(messages) == 1 and "settings" in messages[0]
    assert hparams(out)["Trainer"]["main"] == PLAIN["main"]
    assert_exact(out / "tb", log_of(trainer))


def test_compare_shows_what_differs_among_runs_with_the_one_line(out):
    for seed in 0, 100:
        train(out / str(seed), 2, seed=seed)
    train(out / "given", 2, TensorboardReport(hparams={"a": 1}))
    table = chainer_tb.compare(out).set_index("run")
    assert list(table)[5:-3] == ["Trainer.main.lr"]
    assert table["Trainer.main.lr"].dropna().to_dict() == {"0": 0.1, "100": 0.2}


def test_compare_shows_one_column_where_an_argument_agrees_in_every_run(out):
    for name, lr, scaled in ("adam", "1e-3", 1), ("sgd", "0.5", 4):
        recorded = {"main": {"optimizer": name.upper(), "lr": float(lr)}, "batch_size": scaled}
        given = {"opt": name, "lr": lr, "batch": min(scaled, 2), "Trainer": recorded}
        train(out / name, 1, TensorboardReport(hparams=given))
    assert list(chainer_tb.compare(out))[6:-3] == ["batch", "lr", "opt", "Trainer.batch_size"]
