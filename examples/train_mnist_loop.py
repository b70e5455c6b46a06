"""Trains on digits with no Trainer. It saves only its weights, and the curves stay exact."""

from __future__ import annotations

import argparse
from pathlib import Path

import chainer_tb  # From Python 3.12, this has to come before chainer.

import chainer
import chainer.functions as F
import numpy as np
from chainer.dataset import concat_examples

import mnist_data
from train_mnist import MLP

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default="result_loop", help="the result folder")
parser.add_argument("--epoch", type=int, default=10)
parser.add_argument("--batchsize", type=int, default=100)
parser.add_argument("--resume", type=int, default=0, help="go on from the weights of this epoch")
args = parser.parse_args()

(images, labels), (test_images, test_labels) = map(concat_examples, mnist_data.bundled())
model = MLP()
optimizer = chainer.optimizers.Adam().setup(model)
if args.resume:
    chainer.serializers.load_npz(str(args.out / f"weights_{args.resume}"), model)
batches = len(images) // args.batchsize

with chainer_tb.Writer(args.out / "tb", hparams=args) as writer:
    for epoch in range(args.resume + 1, args.epoch + 1):
        order = np.random.permutation(len(images))[: batches * args.batchsize]
        for number, batch in enumerate(np.split(order, batches), 1):
            loss = F.softmax_cross_entropy(model(images[batch]), labels[batch])
            model.cleargrads()
            loss.backward()
            optimizer.update()
            writer.write({"train/loss": loss}, (epoch - 1) * batches + number)

        with chainer.no_backprop_mode():
            scores = model(test_images)
        accuracy = F.accuracy(scores, test_labels)
        wrong = test_images[scores.array.argmax(axis=1) != test_labels][:16]
        values = {"test/accuracy": accuracy, "model": model}
        writer.write({**values, "mistakes": chainer_tb.Image(wrong.reshape(-1, 1, 28, 28))}, epoch)

        chainer.serializers.save_npz(str(args.out / f"weights_{epoch}"), model)
        print(f"epoch {epoch}: accuracy {accuracy.array:.3f}", flush=True)

print(f"To see the run: chainer-tb view {args.out}")
