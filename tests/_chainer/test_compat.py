import sys

import chainer_tb

import chainer
import numpy as np
import pytest

from tests.support.children import python
from tests.support.training import CHAINER, needs


@pytest.mark.parametrize("weight", [None, pytest.param(300, marks=needs(CHAINER >= 5, "weights"))])
def test_the_mean_of_float16_values_is_right(weight):
    summary = chainer.DictSummary()
    value = np.array(2.3, np.float16)
    for _ in range(5000):
        summary.add({"key": value if weight is None else (value, weight)})
    assert summary.compute_mean() == pytest.approx({"key": float(value)})


@needs(CHAINER >= 6, "as_strided")
def test_as_strided_has_a_backward():
    x = chainer.Variable(np.arange(3, dtype=np.float32))
    chainer.functions.sum(chainer.functions.as_strided(x, (2, 2), (1, 1), 0)).backward()
    assert x.grad.tolist() == [1, 2, 1]


def test_numpy_is_left_as_it_was():
    assert ("sctypes" in vars(np)) == np.__version__.startswith("1.")


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="Chainer cannot be imported by itself")
def test_on_the_old_stack_chainer_imports_first_and_nothing_is_patched():
    python("-c", "import chainer, chainer_tb")
    assert chainer._environment_check.__file__
    assert not hasattr(chainer.Summary.add, "__wrapped__")
    assert all(
        module.np is np for name, module in sys.modules.items() if name.endswith(".as_strided")
    )


def test_optional_packages_are_not_imported():
    names = {"matplotlib", "pandas", "mpi4py", "ray", "tensorboard", "tensorflow", "torch", "wandb"}
    names -= {"matplotlib"} if CHAINER < 5 else set()  # It imports that by itself.
    done = python("-c", f"import sys, chainer_tb; print(sorted({names} & set(sys.modules)))")
    assert done.stdout == "[]\n"


def test_every_public_name_has_an_example():
    for name in chainer_tb.__all__:
        assert "Example" in getattr(chainer_tb, name).__doc__, name
