"""An Optuna study that has never heard of us. All its trials share one result folder."""

import argparse
import multiprocessing
import time

import chainer
import chainer.links as L
import numpy as np
import optuna
from chainer.training import extensions

parser = argparse.ArgumentParser()
parser.add_argument("--out")
parser.add_argument("--storage")
parser.add_argument("--trials", type=int, help="for each worker")
parser.add_argument("--slow-from", type=int, default=1000, help="later trials take very long")
args = parser.parse_args()

x = np.random.RandomState(0).randn(100, 4).astype(np.float32)
data = chainer.datasets.TupleDataset(x, (x[:, 0] > 0).astype(np.int32))


def objective(trial):
    lr = trial.suggest_float("lr", 1e-4, 1, log=True)
    optimizer = chainer.optimizers.MomentumSGD(lr).setup(L.Classifier(L.Linear(None, 2)))
    batches = chainer.iterators.SerialIterator(data, 20)
    updater = chainer.training.StandardUpdater(batches, optimizer)
    trainer, log = chainer.training.Trainer(updater, (6, "epoch"), args.out), extensions.LogReport()

    def prune(_):
        if trial.number >= args.slow_from:
            print("a slow trial", flush=True)
            time.sleep(600)
        trial.report(log.log[-1]["main/loss"], updater.epoch)
        if trial.should_prune():
            raise optuna.TrialPruned

    trainer.extend(log)
    trainer.extend(extensions.ExponentialShift("lr", 0.9), trigger=(1, "epoch"))
    trainer.extend(prune, trigger=(1, "epoch"), priority=-100)
    trainer.run(show_loop_exception_msg=False)
    return log.log[-1]["main/loss"]


def work(seed):
    sampler = optuna.samplers.RandomSampler(seed)
    pruner = optuna.pruners.ThresholdPruner(upper=0.4, n_warmup_steps=3)
    study = optuna.load_study(study_name="s", storage=args.storage, sampler=sampler, pruner=pruner)
    study.optimize(objective, args.trials)


if __name__ == "__main__":
    study = optuna.create_study(study_name="s", storage=args.storage, load_if_exists=True)
    spawn = multiprocessing.get_context("spawn")
    workers = [spawn.Process(target=work, args=[len(study.trials) + n]) for n in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    raise SystemExit(any(worker.exitcode for worker in workers))
