"""The examples' --device."""

from __future__ import annotations

import argparse
from typing import Any

import chainer


def add_argument(parser: argparse.ArgumentParser) -> None:
    text = "-1 for the CPU, 0 for the first GPU, or from Chainer 6 a name such as @cupy:0"
    parser.add_argument("--device", type=_number_or_name, default=-1, help=text)


def move(model: chainer.Link, device: int | str) -> Any:
    """Puts `model` on the device, and returns what an updater takes as its `device`."""
    if isinstance(device, str):
        named = chainer.get_device(device)
        named.use()
        model.to_device(named)
        return named
    if device >= 0:
        chainer.backends.cuda.get_device_from_id(device).use()
        model.to_gpu()
    return device


def _number_or_name(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        if not hasattr(chainer, "get_device"):
            message = f"Chainer {chainer.__version__} has no device names. Give a number."
            raise argparse.ArgumentTypeError(message) from None
        return text
