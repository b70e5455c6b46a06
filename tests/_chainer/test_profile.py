"""What ProfileReport writes. The delays move a clock, so no test waits or races."""

import contextlib
import copy
import json
import pickle
import re
import sys

import chainer_tb
from chainer_tb import ModelGraph, NonFiniteReport, ProfileReport, TensorboardReport

import chainer
import chainer.links as L
import pytest
from chainer.training import extensions
from tensorboard.compat.proto.config_pb2 import RunMetadata

from tests._chainer.test_model_views import graph, run_gan
from tests._chainer.test_planted_faults import Slow
from tests.support.events import charts, read_events, scalars, set_aside, steps, values
from tests.support.training import (
    Net,
    at,
    dataset,
    each_iteration,
    load,
    make_trainer,
    throw,
    train,
)


class SlowLink(chainer.Link):
    def __init__(self, *how):
        super().__init__()
        self.how = how

    def __call__(self, x):
        return Slow(*self.how).apply((x,))[0]


class InOrder(chainer.ChainList):
    def __call__(self, x):
        for link in self:
            x = link(x)
        return x


def profiled(out, *more, stop=8, **options):
    return make_trainer(out, stop, TensorboardReport(), ProfileReport(), *more, **options)


def pages(out):
    return [page.tensor.string_val[0].decode() for _, page in values(out / "tb", "profile/links")]


def ms(out, window=-1):
    curves = scalars(out / "tb")
    return {tag[11:]: curves[tag][window][1] for tag in curves if tag.startswith("profile/ms/")}


def test_a_slow_dataset(out, delay):
    trainer = profiled(out)
    batches = trainer.updater.get_iterator("main")
    batches.dataset = chainer.datasets.TransformDataset(batches.dataset, lambda x: delay() or x)
    trainer.run()
    assert ms(out)["data"] == pytest.approx(200_000, rel=0.01) and ms(out)["update"] < 2000
    assert "The bottleneck is waiting for data" in pages(out)[0]
    rates = [
        scalars(out / "tb")[f"profile/{n}_per_second"][-1][1] for n in ("iterations", "examples")
    ]
    assert rates == pytest.approx([1 / 200, 2 / 200], rel=0.01)


def test_a_slow_extension_that_comes_late_gets_a_second_page(out, delay):
    trainer = profiled(out, stop=16)
    trainer.extend(lambda _: delay(), name="evaluate", trigger=(3, "epoch"))
    trainer.run()
    assert ms(out, 2)["extensions/evaluate"] == pytest.approx(25_000, rel=0.02)
    assert steps(out / "tb", "profile/links") == [8, 12]
    assert "The bottleneck is the extension evaluate" in pages(out)[1]


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_slow_link_leads_the_table_and_colours_the_graph(out, delay, direction):
    net = InOrder(L.Linear(3, 5), SlowLink(delay, direction), L.Linear(5, 2))
    profiled(out, ModelGraph(), net=net).run()
    (page,) = pages(out)
    assert re.search(f"backward passes: .* in main/predictor/1, mostly its {direction}", page)
    links, types = (
        [re.findall("<td>(?:<code>)?([^<]*)", row) for row in table.split("<tr>")[2:]]
        for table in page.split("<table>")[1:]
    )
    assert (links[0][0], types[0][0]) == ("main/predictor/1", "Slow")
    assert float(links[0][1 + (direction == "backward")]) == pytest.approx(100_000, rel=0.01)
    assert [row[4:] for row in links if row[0] == "main/predictor/0"] == [["1", "20", "0.000"]]
    (data,) = [e.tagged_run_metadata for e in read_events(out / "tb") if e.tagged_run_metadata.tag]
    nodes = RunMetadata.FromString(data.run_metadata).step_stats.dev_stats[0].node_stats
    assert {node.node_name for node in nodes} == {n for n, node in graph(out).items() if node.input}
    slowest = max(nodes, key=lambda node: node.all_end_rel_micros)
    assert (slowest.node_name, slowest.memory[0].total_bytes) == ("main/predictor/1/Slow", 40)


def test_the_verdict_agrees_with_the_curves_and_is_printed_once(out, delay, capsys):
    """The extension runs after ours, as a snapshot does, so the first window misses it."""
    trainer = profiled(out, stop=42, hook=lambda *_: delay())
    trainer.extend(lambda _: [delay() for _ in range(8)], "save", (4, "iteration"), priority=-100)
    trainer.run()
    assert re.search("the extension save: 67% of the time", pages(out)[-1])
    assert capsys.readouterr().err.count("bottleneck") == 1
    assert not any(event.tagged_run_metadata.tag for event in read_events(out / "tb"))


def test_time_that_is_spread_has_no_bottleneck_and_no_advice(out, delay, capsys):
    trainer = profiled(out, hook=lambda *_: delay())
    for name in "abc":
        trainer.extend(lambda _: delay(), name)
    trainer.run()
    said = capsys.readouterr().err
    assert re.search(r"no one bottleneck. The most goes to .*: 25% of the time[^.]*\. Meas", said)


@pytest.mark.parametrize(("stop", "advice"), [(8, "Give it a rarer"), (110, "log_name=None")])
def test_a_long_log_gets_its_own_advice(out, delay, stop, advice):
    log = extensions.LogReport(trigger=(1, "iteration"), postprocess=lambda _: delay())
    profiled(out, log, log=None, stop=stop).run()
    assert re.search(f"the extension LogReport: .*{advice}", pages(out)[-1])


def test_a_resume_inside_the_first_window_may_change_the_arguments(out):
    profiled(out, ModelGraph(), stop=3, snapshot=3).run()
    more = TensorboardReport(), ModelGraph(), ProfileReport(links=False)
    train(out, 8, *more, resume=3)
    assert steps(out / "tb", "profile/ms/update") == [4, 8]


def test_a_recursive_model_may_go_as_deep_while_it_is_traced(out):
    class Deep(Net):
        def __call__(self, x, depth=300):
            return self(x, depth - 1) if depth else super().__call__(x)

    limit = sys.getrecursionlimit()
    profiled(out, net=Deep()).run()
    assert len(pages(out)) == 1 and sys.getrecursionlimit() == limit


class Reducing(chainer.iterators.SerialIterator):
    def __reduce__(self):
        return type(self), (self.dataset, self.batch_size)


def test_an_iterator_with_its_own_reduce(out):
    copies = []
    pickles = each_iteration(lambda _: copies.append(pickle.loads(pickle.dumps(batches))))
    trainer = profiled(out, NonFiniteReport(), pickles)
    batches = trainer.updater._iterators["main"] = Reducing(dataset(), 2)
    trainer.run()
    assert [type(each) for each in copies] == [Reducing] * 8 and ms(out)["data"] > 0


def test_the_curves_add_up_to_the_wall_time_and_share_a_chart(out, delay):
    lazy = each_iteration(lambda _: chainer_tb.report({"text": chainer_tb.Text(delay)}))
    trainer = profiled(out, lazy, hook=lambda *_: delay(), validate=True)
    stop = trainer.stop_trigger
    trainer.stop_trigger = lambda trainer: delay() or stop(trainer)
    trainer.run()
    parts = ms(out)
    assert sum(parts.values()) == pytest.approx(350_000, rel=0.01)
    assert parts["extensions/TensorboardReport"] == pytest.approx(100_000, rel=0.01)
    assert parts["extensions/validation"] == pytest.approx(50_000, rel=0.01)
    assert set(parts) == {"data", "update", *(f"extensions/{name}" for name in trainer._extensions)}
    assert len(charts(out / "tb")["profile/ms/*"]) == len(parts)
    curves = scalars(out / "tb")
    assert curves["profile/memory/resident_mb"][0][1] > 10 and curves["profile/cpu"][0][1] > 0


def test_an_updater_of_ones_own_and_no_links(out):
    run_gan(out, ProfileReport(links=False))
    assert ms(out)["data"] > 0 and steps(out / "tb", "profile/examples_per_second") == [1]
    assert not pages(out)


@pytest.mark.parametrize("resume", [3, 6, 9])
def test_a_resume_keeps_the_window_and_the_totals(out, delay, resume):
    def run(start):
        slow = each_iteration(lambda i: i % 4 == 1 and delay())
        trainer = profiled(out, slow, ModelGraph(), stop=16, snapshot=3, log=4)
        trainer.extend(lambda _: delay() or delay(), name="steady", trigger=lambda _: True)
        (load(trainer, start) if start else trainer).run()

    for start in (None, resume):
        run(start)
    points = scalars(out / "tb")["profile/ms/extensions/extension"]
    assert points == [(step, pytest.approx(25_000, rel=0.02)) for step in (4, 8, 12, 16)]
    assert re.search("the extension steady: (89|9[012])% of the time", pages(out)[-1])
    assert sum(bool(e.tagged_run_metadata.tag) for e in read_events(out / "tb")) == 1


@pytest.mark.parametrize("fails", [False, True])
def test_the_trainers_objects_stay_the_users(out, fails):
    def look():
        for clone in (copy.deepcopy(trainer.updater), pickle.loads(pickle.dumps(trainer.updater))):
            assert type(clone.get_iterator("main")) is chainer.iterators.SerialIterator
        assert type(copy.copy(batches)) is batches.__class__ is chainer.iterators.SerialIterator
        assert trainer.get_extension("LogReport") is log
        looked.append(fails and throw(KeyError))

    log, looked = extensions.LogReport(), []
    trainer = profiled(out, log, NonFiniteReport(), at(4, look), log=None)
    batches = trainer.updater.get_iterator("main")
    before = {name: entry.trigger for name, entry in trainer._extensions.items()}
    with pytest.raises(KeyError) if fails else contextlib.nullcontext():
        trainer.run(show_loop_exception_msg=False)
    assert len(looked) != fails and len(pages(out)) == 1
    assert {name: entry.trigger for name, entry in trainer._extensions.items()} == before
    assert type(batches) is chainer.iterators.SerialIterator and not chainer.get_function_hooks()
    assert "scope" not in vars(trainer.reporter)


@pytest.mark.parametrize(
    ("error", "ended"),
    [(None, "finished"), (KeyError, "failed"), (KeyboardInterrupt, "interrupted")],
)
def test_the_folder_says_how_the_run_ended_and_a_resume_sets_a_crash_aside(out, error, ended):
    def end():
        assert json.loads(status.read_text())["ended"] == "unfinished"
        return error and throw(error("<b>__cause__</b>"))

    status = out / "tb" / "status.chainer_tb.json"
    train(out, 1)
    with pytest.raises(error) if error else contextlib.nullcontext():
        train(out, 4, TensorboardReport(), at(3, end), snapshot=3)
    assert json.loads(status.read_text())["ended"] == ended
    crashes = values(out / "tb", "chainer_tb/crash")
    assert [step for step, _ in crashes] == [3] * (error is KeyError)
    for _, page in crashes:
        text = page.tensor.string_val[0].decode()
        assert "in end\n" in text and "KeyError: '&lt;b&gt;__cause__&lt;/b&gt;'" in text
    train(out, 4, resume=3)
    assert not steps(out / "tb", "chainer_tb/crash")
    assert sum("chainer_tb/crash" in str(event) for event in set_aside(out / "tb")) == len(crashes)
