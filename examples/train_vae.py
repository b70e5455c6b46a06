"""A variational autoencoder that reports from inside its loss."""

from __future__ import annotations

import argparse
from typing import Any

import chainer_tb  # From Python 3.12, this has to come before chainer.

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
from chainer.training import extensions

import devices
import mnist_data


class MLP(chainer.Chain):
    def __init__(self, inputs: int, units: int, outputs: int) -> None:
        super().__init__()
        with self.init_scope():
            self.hidden = L.Linear(inputs, units)
            self.output = L.Linear(units, outputs)

    def __call__(self, x: Any) -> chainer.Variable:
        return self.output(F.relu(self.hidden(x)))


class VAE(chainer.Chain):
    def __init__(self, latent: int = 10, units: int = 400) -> None:
        super().__init__()
        with self.init_scope():
            self.encoder = MLP(784, units, 2 * latent)
            self.decoder = MLP(latent, units, 784)

    def __call__(self, x: Any, digit: Any) -> chainer.Variable:
        mean, ln_var = F.split_axis(self.encoder(x), 2, axis=1)
        logits = self.decoder(F.gaussian(mean, ln_var))
        reconstruction = F.bernoulli_nll(x, logits) / len(x)
        kl = F.gaussian_kl_divergence(mean, ln_var) / len(x)
        loss = reconstruction + kl
        chainer.report({"loss": loss}, self)

        # No writer and no step. The function runs only when its picture is due.
        def pairs() -> chainer.Variable:
            return F.concat([x[:8], F.sigmoid(logits[:8])], axis=0).reshape(-1, 1, 28, 28)

        values = {
            "reconstruction_loss": reconstruction,
            "kl": kl,
            "reconstructions": chainer_tb.Image(pairs, columns=8),
            "latent": chainer_tb.Embedding(mean, labels=digit, images=x.reshape(-1, 28, 28)),
        }
        chainer_tb.report(values, self)
        return loss


def resume(path: str, trainer: chainer.training.Trainer) -> None:
    """Like `load_npz`. It also takes snapshots of this model with numbered layers."""
    with np.load(path, allow_pickle=True) as snapshot:
        arrays = {
            key.replace("coder/0/", "coder/hidden/").replace("coder/1/", "coder/output/"): array
            for key, array in snapshot.items()
        }
    chainer.serializers.NpzDeserializer(arrays).load(trainer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="result-vae", help="the result folder")
    parser.add_argument("--epoch", type=int, default=20)
    parser.add_argument("--resume", metavar="SNAPSHOT", help="continue from this snapshot")
    devices.add_argument(parser)
    args = parser.parse_args()

    train, test = mnist_data.bundled()
    model = VAE()
    device = devices.move(model, args.device)
    optimizer = chainer.optimizers.Adam().setup(model)
    train_iter = chainer.iterators.SerialIterator(train, 100)
    # One batch, so that the embedding from validation holds every held-out digit.
    test_iter = chainer.iterators.SerialIterator(test, len(test), repeat=False, shuffle=False)
    updater = chainer.training.StandardUpdater(train_iter, optimizer, device=device)
    trainer = chainer.training.Trainer(updater, (args.epoch, "epoch"), out=args.out)

    trainer.extend(extensions.Evaluator(test_iter, model, device=device))
    trainer.extend(extensions.LogReport())
    trainer.extend(extensions.PrintReport(["epoch", "main/loss", "validation/main/loss"]))
    trainer.extend(extensions.snapshot(), trigger=(5, "epoch"))

    triggers = {chainer_tb.Image: (20, "iteration"), "*/latent": (1, "epoch")}
    trainer.extend(chainer_tb.TensorboardReport(triggers=triggers, hparams=args))
    trainer.extend(chainer_tb.ParameterHistograms())
    trainer.extend(chainer_tb.ModelGraph())

    if args.resume:
        resume(args.resume, trainer)
    trainer.run()
    print(f"To see the run: chainer-tb view {args.out}")


if __name__ == "__main__":
    main()
