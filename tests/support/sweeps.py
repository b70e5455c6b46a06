"""Small runs with given scores."""

import contextlib

import chainer_tb

SCORE = "validation/main/accuracy"


def write_run(folder, scores, error=None, **hparams):
    """The scores are at the steps 1, 2 and so on. Then `error` is raised."""
    with contextlib.suppress(error or ()), chainer_tb.Writer(
        folder / "tb", hparams=hparams or None
    ) as writer:
        for step, score in enumerate(scores, 1):
            writer.write({SCORE: score}, step)
        if error:
            raise error


def seeded(out, **scores):
    """A run for each score of each setting. The settings have the widths 1, 2 and so on."""
    for width, (name, values) in enumerate(scores.items(), 1):
        for seed, value in enumerate(values):
            folder = out / f"{name}_{seed}"
            write_run(folder, [value], width=width, seed=seed, out=str(folder), gpu=seed % 2)
