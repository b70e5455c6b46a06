"""The GPUs that a model is on. Asking never initialises CUDA, which would break a later fork."""

from __future__ import annotations

from typing import Any, Sequence

from chainer.backends import cuda
from chainer.training import Trainer

from ..._base import arrays
from . import internals


def of_trainer(trainer: Trainer) -> list[Any]:
    """Those of its models. They need not include the current device."""
    if not cuda.available:
        return []
    links = [each.target for each in trainer.updater.get_all_optimizers().values()]
    links += internals.replicas_of(trainer.updater)
    found = (arrays.array_of(each) for link in links for each in link.params())
    return list({each.device.id: each.device for each in found if arrays.is_on_gpu(each)}.values())


def wait_for(devices: Sequence[Any]) -> None:
    for device in devices:
        device.synchronize()


def pool_bytes(devices: Sequence[Any]) -> dict[str, int]:
    """The size of CuPy's default memory pool, and its used part, unless that pool is empty."""
    size = used = 0
    for device in devices:
        with device:
            pool = cuda.cupy.get_default_memory_pool()
            size, used = size + pool.total_bytes(), used + pool.used_bytes()
    return {"cupy_pool": size, "cupy_used": used} if size else {}
