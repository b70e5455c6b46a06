"""Folders that released versions wrote. Never write tests/data/format-N again."""

import json
import shutil

import chainer_tb

import chainer
import numpy as np
import pytest
from chainer.serializers import load_npz, save_npz

from tests._record.values.test_embedding import listed
from tests.support.children import ROOT
from tests.support.command import convert, counts
from tests.support.events import (
    assert_exact,
    charts,
    curves_of,
    read_events,
    scalars,
    steps,
    values,
)
from tests.support.training import each_iteration, log_of, reporter, train

FORMAT_1 = ROOT / "tests" / "data" / "format-1"


def job(out, stop, **options):
    """format-1/trained is `job(8, snapshot=3)` followed by `job(5, resume=3, seed=1)`."""
    every_other = (2, "iteration")
    more = [
        chainer_tb.TensorboardReport(hparams={"lr": 0.1}, triggers={"*": every_other}),
        chainer_tb.ObservationStatistics("main/loss"),
        chainer_tb.ModelGraph(),
        chainer_tb.CSVReport(),
        chainer_tb.ForwardLog(options.pop("callback", len)),
        reporter(lambda i: {"text": chainer_tb.Text(stop), "z": chainer_tb.Embedding([[i, i]])}),
    ]
    return train(out, stop, *more, validate=True, **options)


@pytest.mark.parametrize(("resume", "texts"), [(3, [8, 9, 9, 9]), (6, [8, 8, 8, 9])])
def test_a_run_of_format_1_resumes_whole(out, resume, texts):
    shutil.copytree(FORMAT_1 / "trained", out)
    sent = []
    log = log_of(job(out, 9, resume=resume, callback=sent.append))
    assert scalars(out / "tb") == curves_of(log)
    assert sent == log[resume:]
    assert log[7]["main/loss/max"] == pytest.approx(max(entry["main/loss"] for entry in log[4:8]))
    assert steps(out / "tb", "text") == [2, 4, 6, 8]
    written = [value.tensor.string_val[0].decode() for _, value in values(out / "tb", "text")]
    assert written == [f"<pre><code>{text}</code></pre>" for text in texts]
    assert [item.tensor_name for item in listed(out / "tb")] == [f"z:0000{i}" for i in (2, 4, 6, 8)]
    assert sum(bool(event.graph_def) for event in read_events(out / "tb")) == 1


def test_a_converted_folder_of_format_1_is_recognised(out):
    shutil.copytree(FORMAT_1 / "converted", out)
    assert convert(out).summary == counts(unchanged=1)
    assert scalars(out / "tb") == curves_of(json.loads((out / "log").read_text()))


def documents(snapshot):
    with np.load(str(snapshot), allow_pickle=True) as arrays:
        states = {k: json.loads(arrays[k].tobytes()) for k in arrays if k.endswith("/state")}
        return set(arrays), states


def test_a_snapshot_still_has_the_keys_and_words_of_format_1(out):
    job(out, 6, snapshot=6)
    old_names, old = documents(FORMAT_1 / "trained" / "snapshot_iter_6")
    names, new = documents(out / "snapshot_iter_6")
    ours = ("TensorboardReport", "ObservationStatistics", "CSVReport", "ForwardLog")
    assert {name for name in old_names if any(word in name for word in ours)} <= names
    for name, document in old.items():
        assert document.keys() <= new[name].keys()
        assert document.get("place", {}).keys() <= new[name].get("place", {}).keys()
    was, now = (states["extensions/TensorboardReport/state"] for states in (old, new))
    assert was["throttle"] == now["throttle"]
    for key in ("complete", "forwarded", "settings", "steps", "reported", "layout_digest"):
        assert was["place"][key] == now["place"][key], key


def loop(out, mark, first, last, snapshot=None, saves=()):
    """format-1/loop is `loop(8, 1, 8, saves=[3, 6])` followed by `loop(5, 4, 5)`."""
    with chainer_tb.Writer(out / "tb", hparams={"mark": mark}, charts={"mine": "x"}) as writer:
        if snapshot:
            load_npz(str(out / f"writer_{snapshot}.npz"), writer)
        writer.write({"settings": chainer_tb.Text(mark)}, 0)
        for step in range(first, last + 1):
            writer.write({"x": mark}, step)
            if step % 3 == 0:
                writer.write({"val": mark, "z": chainer_tb.Embedding([[mark, 0]])}, step // 3)
            if step in saves:
                save_npz(str(out / f"writer_{step}.npz"), writer)


@pytest.mark.parametrize(
    ("first", "snapshot", "marks"),
    [
        (6, None, [8, 8, 8, 5, 5, 9, 9]),
        (3, None, [8, 8, 9, 9, 9, 9, 9]),
        (4, 3, [8, 8, 8, 9, 9, 9, 9]),
        (7, 6, [8, 8, 8, 8, 8, 8, 9]),
    ],
)
def test_a_writers_run_of_format_1_resumes_whole(out, first, snapshot, marks):
    shutil.copytree(FORMAT_1 / "loop", out)
    loop(out, 9, first, 7, snapshot)
    folder, rare = out / "tb", [marks[2], marks[5]]
    assert scalars(folder) == {"x": list(enumerate(marks, 1)), "val": list(enumerate(rare, 1))}
    assert [np.loadtxt(folder / each.tensor_path)[0] for each in listed(folder)] == rare
    ((_, settings),) = values(folder, "settings")
    assert settings.tensor.string_val == [b"<pre><code>9</code></pre>"]
    assert charts(folder) == {"mine": ["x$"]}


def job_with_a_shared_key(out, stop, **options):
    """format-1/shared-key is `job_with_a_shared_key(4, snapshot=4)`, by the first release.

    That release charted a key's reported numbers, and then the log's as well.
    """
    logged = each_iteration(lambda i: chainer.report({"lr": 0.5} if i >= 3 else {}), priority=300)
    reported = reporter(lambda i: {"lr": 7} if i < 3 else {})
    return train(out, stop, chainer_tb.TensorboardReport(), logged, reported, **options)


def test_a_key_that_was_both_reported_and_logged_resumes_as_the_logs(out):
    shutil.copytree(FORMAT_1 / "shared-key", out)
    assert steps(out / "tb", "lr") == [1, 2, 3, 4]
    assert_exact(out / "tb", log_of(job_with_a_shared_key(out, 6, resume=4)))
