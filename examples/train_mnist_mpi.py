"""Data-parallel training with ChainerMN: mpirun -n 2 python examples/train_mnist_mpi.py

Run the same command again after a crash, and it resumes from the newest shared checkpoint.
"""

from __future__ import annotations

import argparse

import chainer_tb  # From Python 3.12, this has to come before chainer.

import chainer
import chainer.links as L
import chainermn
from chainer.training import extensions

import mnist_data
from train_mnist import MLP


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="result-mpi", help="the result folder")
    parser.add_argument("--epoch", type=int, default=10)
    parser.add_argument("--batchsize", type=int, default=100, help="on each rank")
    args = parser.parse_args()

    comm = chainermn.create_communicator("naive")
    train, test = mnist_data.bundled() if comm.rank == 0 else (None, None)
    train, test = chainermn.scatter_dataset(train, comm), chainermn.scatter_dataset(test, comm)

    model = L.Classifier(MLP(units=100))
    optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.Adam(), comm).setup(model)
    train_iter = chainer.iterators.SerialIterator(train, args.batchsize)
    test_iter = chainer.iterators.SerialIterator(test, args.batchsize, repeat=False, shuffle=False)
    updater = chainer.training.StandardUpdater(train_iter, optimizer)
    trainer = chainer.training.Trainer(updater, (args.epoch, "epoch"), out=args.out)

    evaluator = extensions.Evaluator(test_iter, model)
    trainer.extend(chainermn.create_multi_node_evaluator(evaluator, comm))
    if comm.rank == 0:
        trainer.extend(extensions.LogReport())
        trainer.extend(extensions.PrintReport(["epoch", "main/loss", "validation/main/accuracy"]))

    # Every rank adds these. The statistics cover all ranks, and only rank 0 writes.
    trainer.extend(chainer_tb.ObservationStatistics("main/loss", comm=comm))
    trainer.extend(chainer_tb.TensorboardReport(hparams=args))
    trainer.extend(chainer_tb.CSVReport())

    checkpointer = chainermn.create_multi_node_checkpointer("mnist", comm)
    # Last in the iteration, like `snapshot`. Loading comes after every extension is added.
    trainer.extend(checkpointer, trigger=(1, "epoch"), priority=-100)
    checkpointer.maybe_load(trainer, optimizer)
    trainer.run()


if __name__ == "__main__":
    main()
