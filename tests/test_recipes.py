"""The recipes of the manual. Those that need Optuna or an S3 server are in tests/integrations."""

import chainer_tb

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer.training import extensions

from tests.support.events import scalars, steps
from tests.support.manual import recipe


class Generator(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.linear = L.Linear(3, 16)

    def __call__(self, z):
        return F.tanh(self.linear(z)).reshape(-1, 1, 4, 4)


class GANUpdater(chainer.training.StandardUpdater):
    def update_core(self):
        gen, dis = (self.get_optimizer(name).target for name in ("gen", "dis"))
        real = np.stack(self.get_iterator("main").next())
        fake = gen(np.random.randn(len(real), 3).astype("f"))
        losses = {
            "gen": F.mean(F.softplus(-dis(fake))),
            "dis": F.mean(F.softplus(-dis(real)) + F.softplus(dis(fake.data))),
        }
        for name, loss in losses.items():
            self.get_optimizer(name).update(lambda loss=loss: loss)
            chainer.report({f"{name}/loss": loss})


REAL = np.linspace(-0.8, 0.8, 16, dtype="f").reshape(1, 1, 4, 4).repeat(32, axis=0)


def distance(gen):
    """The Fréchet distance from REAL, whose pixels do not vary."""
    fake = gen(np.random.RandomState(1).randn(100, 3).astype("f")).data
    return float(((fake.mean(0) - REAL[0]) ** 2).sum() + fake.var(0).sum())


def test_a_gan_shows_previews_and_is_ranked_by_its_lowest_fid(out):
    for name, rate in (("frozen", 0), ("learning", 0.02)):
        np.random.seed(0)
        gen = Generator()
        links = {"gen": gen, "dis": L.Linear(16, 1)}
        optimizers = {key: chainer.optimizers.Adam(rate).setup(links[key]) for key in links}
        updater = GANUpdater(chainer.iterators.SerialIterator(REAL, 4), optimizers)
        trainer = chainer.training.Trainer(updater, (5, "epoch"), out=str(out / name))
        trainer.extend(extensions.LogReport())
        given = {"gen": gen, "trainer": trainer, "fid": distance, "latent_size": 3}
        exec(recipe("A GAN")[0], {**globals(), **given})
        trainer.run()
    assert steps(out / "learning" / "tb", "preview") == [8, 16, 24, 32, 40]
    table = chainer_tb.compare(out)
    assert (table.attrs["by"], table.attrs["direction"]) == ("validation/fid", "min")
    assert list(table["run"]) == ["learning", "frozen"]
    chainer.serializers.load_npz(table["snapshot"][0], gen)
    lowest = min(value for _, value in scalars(out / "learning" / "tb")["validation/fid"])
    assert distance(gen) == pytest.approx(lowest)


def test_a_figure_has_the_mean_and_the_spread_of_the_steps_that_every_seed_reached(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for method, offset in (("adam", 0), ("sgd", 10)):
        for seed in (1, 2, 3):
            with chainer_tb.Writer(f"experiments/{method}/seed{seed}/tb") as writer:
                for step in range(1, 3 if (method, seed) == ("sgd", 2) else 4):
                    writer.write({"validation/main/accuracy": offset + seed * step}, step)
    names = {}
    exec(recipe("A figure")[0], names)
    axes = names["axes"]
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines == {
        "adam (3 seeds)": [[1, 2], [2, 4], [3, 6]],
        "sgd (3 seeds)": [[1, 12], [2, 14]],
    }
    band = set(map(tuple, axes.collections[0].get_paths()[0].vertices))
    assert band == {(step, step * factor) for step in (1, 2, 3) for factor in (1, 3)}
    assert (tmp_path / "accuracy.pdf").read_bytes().startswith(b"%PDF")
    names["plt"].close(names["figure"])
