"""A Ray Tune sweep over the learning rate, which stops poor trials early."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Any

import ray
from ray import tune

import mnist_data


def train(config: dict[str, Any], out: Path, epochs: int, data: Any) -> None:
    # Here, so that a worker process imports chainer_tb before chainer.
    import chainer_tb

    import chainer
    import chainer.links as L
    from chainer.training import extensions

    from train_mnist import MLP

    model = L.Classifier(MLP(units=100))
    optimizer = chainer.optimizers.Adam(config["lr"]).setup(model)
    train_iter = chainer.iterators.SerialIterator(data[0], 100)
    test_iter = chainer.iterators.SerialIterator(data[1], 100, repeat=False, shuffle=False)
    updater = chainer.training.StandardUpdater(train_iter, optimizer)
    # Not Tune's trial folder, where Tune writes event files and a progress.csv of its own.
    folder = out / "runs" / tune.get_context().get_trial_id()
    trainer = chainer.training.Trainer(updater, (epochs, "epoch"), out=str(folder))

    trainer.extend(extensions.Evaluator(test_iter, model))
    trainer.extend(extensions.LogReport())
    trainer.extend(chainer_tb.TensorboardReport(hparams=config))
    trainer.extend(chainer_tb.ModelGraph())
    trainer.extend(chainer_tb.ForwardLog(tune.report))
    trainer.run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("result-sweep"), help="the result folder")
    parser.add_argument("--epoch", type=int, default=8)
    args = parser.parse_args()
    out = args.out.resolve()

    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(include_dashboard=False, _node_ip_address="127.0.0.1")
    tuner = tune.Tuner(
        tune.with_parameters(train, out=out, epochs=args.epoch, data=mnist_data.bundled()),
        param_space={"lr": tune.grid_search([1e-2, 1e-3, 1e-5])},
        tune_config=tune.TuneConfig(
            metric="validation/main/accuracy",
            mode="max",
            max_concurrent_trials=2,
            scheduler=tune.schedulers.ASHAScheduler(grace_period=2, reduction_factor=2),
        ),
        run_config=tune.RunConfig(name="tune", storage_path=str(out), verbose=0),
    )
    print("Best:", tuner.fit().get_best_result().config)
    print(f"To compare the trials: chainer-tb view {out / 'runs'}")


if __name__ == "__main__":
    main()
