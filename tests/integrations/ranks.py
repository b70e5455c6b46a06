"""Run under mpirun with two ranks: OUT MODE. Each rank has a result folder of its own."""

import json
import sys
from pathlib import Path

import chainer_tb

import chainer
import chainermn
from chainer.training import extensions

from tests.support.training import Net, dataset, each_iteration, reporter


class Counting:
    """A real communicator that notes which collectives were called on it."""

    def __init__(self, comm):
        self.comm, self.rank, self.calls = comm, comm.rank, []

    def __getattr__(self, name):
        return lambda *args: (self.calls.append(name), getattr(self.comm, name)(*args))[1]


comm = chainermn.create_communicator("naive")
out, mode = Path(sys.argv[1], str(comm.rank)), sys.argv[2]
optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.SGD(), comm)
optimizer.setup(chainer.links.Classifier(Net()))
updater = chainer.training.StandardUpdater(
    chainer.iterators.SerialIterator(dataset(), 2), optimizer
)
trainer = chainer.training.Trainer(updater, (2, "epoch"), out=str(out))
sent, converted, counting = [], [], Counting(comm)

trainer.extend(
    each_iteration(
        lambda i: chainer.report({"x": i + 10 * comm.rank, **({"one": i} if comm.rank else {})}),
        300,
    )
)
trainer.extend(reporter(lambda i: {"text": chainer_tb.Text(lambda: converted.append(i))}))
trainer.extend(chainer_tb.ObservationStatistics(["x", "one"], comm=counting))
trainer.extend(extensions.LogReport())
enabled = {"enabled": comm.rank == 1} if mode == "override" else {}
if mode != "alone" or comm.rank == 0:
    trainer.extend(chainer_tb.TensorboardReport(**enabled))
    trainer.extend(chainer_tb.CSVReport(**enabled))
    trainer.extend(chainer_tb.ForwardLog(sent.append, **enabled))
    trainer.extend(chainer_tb.ParameterHistograms())
    trainer.extend(chainer_tb.ModelGraph())
trainer.run()
(out / "seen").write_text(json.dumps([len(sent), len(converted), counting.calls]))
