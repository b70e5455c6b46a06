"""A Trainer script that has never heard of us."""

import argparse
import os
import signal

import chainer
import chainer.links as L
import numpy as np
from chainer.training import extensions


class Points(chainer.dataset.DatasetMixin):
    def __len__(self):
        return 8

    def get_example(self, i):
        return np.float32([i, -1]) / 8, np.int32(i % 2)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--out")
    parser.add_argument("--stop", type=int, default=8)
    parser.add_argument("--resume")
    parser.add_argument("--log", default="LogReport", help="its name, or empty for none")
    parser.add_argument("--workers", help="how to start the iterator's processes")
    parser.add_argument("--die-at", type=int)
    parser.add_argument("--api-key")
    args = parser.parse_args()

    np.random.seed(0)
    optimizer = chainer.optimizers.SGD(0.1).setup(L.Classifier(L.Linear(2, 2)))
    batches = chainer.iterators.SerialIterator(Points(), 2, shuffle=False)
    if args.workers:
        __import__("multiprocessing").set_start_method(args.workers)
        batches = chainer.iterators.MultiprocessIterator(Points(), 2, n_processes=1)
    updater = chainer.training.StandardUpdater(batches, optimizer)
    trainer = chainer.training.Trainer(updater, (args.stop, "iteration"), args.out)
    if args.log:
        trainer.extend(extensions.LogReport(trigger=(2, "iteration")), name=args.log)
    else:
        trainer.extend(lambda _: chainer.report({"note": "text"}), name="note", priority=300)
    trainer.extend(extensions.snapshot(), trigger=(3, "iteration"))

    def die(_):
        if updater.iteration == args.die_at:
            os.kill(os.getpid(), signal.SIGKILL)

    trainer.extend(die, priority=-200)
    if args.resume:
        chainer.serializers.load_npz(os.path.join(args.out, args.resume), trainer)
    trainer.run()
    print(optimizer.target.predictor.W.array.tobytes().hex())


if __name__ == "__main__":
    main()
