import functools
import gzip
import hashlib
import http.server
import json
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

from tests._cli.test_view import url_in
from tests.support.board import Board, eventually, serve
from tests.support.children import ROOT, python
from tests.support.command import processes_naming, running
from tests.support.events import accumulator, curves_of, loaded_scalars, read_events, scalars, steps
from tests.support.training import CHAINER, log_file

EXAMPLES = ROOT / "examples"
FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture
def mnist_data(monkeypatch):
    monkeypatch.syspath_prepend(str(EXAMPLES))
    return __import__("mnist_data")


def write_idx(folder, suffix):
    folder.mkdir()
    for part, count in (("train", 6), ("t10k", 2)):
        for name, shape in (("images-idx3", (count, 28, 28)), ("labels-idx1", (count,))):
            data = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
            data += np.full(shape, count, np.uint8).tobytes()
            (folder / f"{part}-{name}-ubyte{suffix}").write_bytes(
                gzip.compress(data) if suffix else data
            )
    return folder


@pytest.mark.slow
def test_mnist_killed_and_resumed_shows_one_clean_curve_a_key(out):
    script = EXAMPLES / "train_mnist.py"
    with running(script, "--out", out, "--epoch", 99):
        eventually((out / "snapshot_iter_120").exists)
    resume = "--resume", out / "snapshot_iter_80"
    assert "chainer-tb view" in python(script, "--out", out, "--epoch", 5, *resume).stdout
    log = log_file(out)
    assert [entry["epoch"] for entry in log] == [1, 2, 3, 4, 5]
    assert log[-1]["validation/main/accuracy"] >= 0.9
    assert steps(out / "tb", "main/predictor/l1/W/grad") == [40, 80, 120, 160, 200]
    assert sum(bool(event.graph_def) for event in read_events(out / "tb")) == 1
    with serve(out) as board:
        eventually(
            lambda: {k: v for k, v in board.scalars().items() if "norm" not in k}, curves_of(log)
        )


@pytest.mark.slow
def test_mnist_view_serves_until_ctrl_c(out, tmp_path):
    data = write_idx(tmp_path / "data", "")
    flags = "--out", out, "--epoch", 1, "--batchsize", 3, "--data", data, "--view"
    hear_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with running(EXAMPLES / "train_mnist.py", *flags, preexec_fn=hear_ctrl_c) as (process, output):
        board = Board(url_in(output))
        eventually(lambda: "Training is done" in output())
        eventually(lambda: board.scalars("result")["epoch"], [(2, 1)])
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    eventually(lambda: processes_naming(out), [])


@pytest.mark.slow
@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_mnist_trains_on_full_fashion_mnist(out):
    python(
        EXAMPLES / "train_mnist.py",
        "--out",
        out,
        "--epoch",
        1,
        "--batchsize",
        500,
        "--data",
        FASHION,
    )
    (entry,) = log_file(out)
    assert entry["iteration"] == 120 and entry["validation/main/accuracy"] > 0.75


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_files_are_read_gzipped_or_not_and_checked(mnist_data, tmp_path, suffix):
    folder = write_idx(tmp_path / "data", suffix)
    train, test = mnist_data.from_idx(folder)
    assert (len(train), len(test), train[0][1], train[0][0].shape) == (6, 2, 6, (784,))
    assert train[0][0][0] == pytest.approx(6 / 255)
    path = folder / f"t10k-images-idx3-ubyte{suffix}"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(SystemExit, match=path.name):
        mnist_data.from_idx(folder)


def test_a_download_keeps_only_files_with_the_right_sum(mnist_data, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    mirror = write_idx(tmp_path / "mirror", ".gz")
    sums = {name: hashlib.md5((mirror / name).read_bytes()).hexdigest() for name in mnist_data.MD5}
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=str(mirror))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        try:
            mnist_data.download(tmp_path / "good", url, sums)
            with pytest.raises(SystemExit, match="wrong MD5"):
                mnist_data.download(tmp_path / "bad", url)
            with pytest.raises(SystemExit, match="404"):
                mnist_data.download(tmp_path / "bad", url + "missing/")
        finally:
            server.shutdown()
    mnist_data.download(tmp_path / "good", url, sums)
    assert len(mnist_data.from_idx(tmp_path / "good")[0]) == 6
    assert not list((tmp_path / "bad").iterdir())


@pytest.mark.slow
def test_the_vae_shows_all_that_it_reports_within_two_epochs(out):
    assert "nothing was" not in python(EXAMPLES / "train_vae.py", "--out", out, "--epoch", 2).stderr
    assert steps(out / "tb", "main/kl") == list(range(1, 81))
    assert steps(out / "tb", "main/reconstructions") == [20, 40, 60, 80]
    assert steps(out / "tb", "main/encoder/hidden/W/data") == [40, 80]
    assert '"validation/main/latent:00080"' in (out / "tb" / "projector_config.pbtxt").read_text()
    assert json.loads((out / "tb" / "config.json").read_text())["hparams"]["epoch"] == 2


@pytest.mark.slow
def test_the_vae_resumes_from_a_snapshot_whose_layers_have_numbers(out):
    script, old = EXAMPLES / "train_vae.py", out / "old.npz"
    python(script, "--out", out, "--epoch", 5)
    with np.load(out / "snapshot_iter_200", allow_pickle=True) as snapshot:
        names = {key: key.replace("/hidden/", "/0/").replace("/output/", "/1/") for key in snapshot}
        assert "updater/model:main/decoder/1/W" in names.values()
        np.savez(old, **{name: snapshot[key] for key, name in names.items()})
    python(script, "--out", out, "--epoch", 6, "--resume", old)
    assert steps(out / "tb", "main/kl") == list(range(1, 241))
    assert log_file(out)[5]["main/loss"] < log_file(out)[2]["main/loss"]


@pytest.mark.slow
def test_the_loop_killed_and_resumed_shows_each_point_once(out):
    script = EXAMPLES / "train_mnist_loop.py"
    with running(script, "--out", out, "--epoch", 99) as (_, output):
        eventually(lambda: "epoch 4:" in output())
    before = loaded_scalars(accumulator(out / "tb"))
    printed = python(script, "--out", out, "--epoch", 3, "--resume", 2).stdout
    curves = scalars(out / "tb")
    assert steps(out / "tb", "train/loss") == list(range(1, 121))
    assert curves["train/loss"][:80] == before["train/loss"][:80]
    assert steps(out / "tb", "mistakes") == steps(out / "tb", "model/l1/W/grad") == [1, 2, 3]
    assert f"epoch 3: accuracy {curves['test/accuracy'][-1][1]:.3f}" in printed
    with serve(out) as board:
        eventually(board.scalars, curves)


@pytest.mark.parametrize(
    "script", ["train_mnist.py", pytest.param("train_vae.py", marks=pytest.mark.slow)]
)
def test_a_device_by_name_works_where_chainer_has_names(out, script):
    done = python(EXAMPLES / script, "--out", out, "--epoch", 1, "--device", "@numpy", check=False)
    if CHAINER < 6:
        assert done.returncode == 2 and "no device names" in done.stderr
    else:
        assert done.returncode == 0 and steps(out / "tb", "main/loss") == [40]


@pytest.mark.slow
def test_one_command_judges_a_sweep_of_mnist_in_which_a_run_crashes(out):
    script = f"""import contextlib, sys
sys.path.insert(0, {str(EXAMPLES)!r})
import train_mnist
digits = train_mnist.mnist_data.bundled()
train_mnist.mnist_data.bundled = lambda: digits
for size in 200, 1000, 4000:
    for seed in range(5):
        sys.argv[1:] = f"--batchsize {{size}} --seed {{seed}} --epoch 2 --out".split()
        sys.argv.append(f"{out}/b{{size}}/seed{{seed}}")
        with contextlib.suppress(OSError):
            train_mnist.main()
"""
    (out / "b200/seed3/snapshot_iter_20/snapshot_iter_20").mkdir(
        parents=True
    )  # It cannot be saved.
    python("-c", script)
    files = "--html", out / "page.html", "--plot", out / "figure.pdf"
    lines = python("-m", "chainer_tb", "compare", out, "--group", *files).stdout.splitlines()
    assert [line.split()[:2] for line in lines[2:5]] == [
        ["b200", "5"],
        ["b1000", "5"],
        ["b4000", "5"],
    ]
    assert lines[5] == "b200: 1 failed (not in the mean)"
    assert lines[6].startswith("b200 is the clear winner")
    assert "<b>b200/seed3</b>: failed: " in (out / "page.html").read_text(encoding="utf-8")
    assert (out / "figure.pdf").read_bytes().startswith(b"%PDF")
