import ast
import sys
from pathlib import Path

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
    code = f"import sys; from chainer_tb import *; print(sorted({names} & set(sys.modules)))"
    done = python("-c", code)
    assert done.stdout == "[]\n"


def test_every_public_name_has_an_example():
    for name in chainer_tb.__all__:
        assert "Example" in getattr(chainer_tb, name).__doc__, name


def test_importing_the_package_imports_neither_chainer_nor_numpy():
    code = "import sys, chainer_tb; print({'chainer', 'numpy'} & set(sys.modules))"
    assert python("-c", code).stdout == "set()\n"


@pytest.mark.parametrize("first", ["import chainer.links", "chainer_tb.report"])
def test_chainer_is_repaired_however_it_is_first_imported_and_no_hook_stays(first):
    code = f"""import sys
import chainer_tb
{first}
import chainer, numpy
summary = chainer.Summary()
for _ in range(5000):
    summary.add(numpy.array(2.5, numpy.float16))
assert float(summary.compute_mean()) == 2.5
assert not vars(chainer.__loader__).get("exec_module")
assert not any(type(each).__module__.startswith("chainer_tb") for each in sys.meta_path)
"""
    python("-c", code)


def test_type_checkers_see_the_same_names():
    tree = ast.parse(Path(chainer_tb.__file__).read_text(encoding="utf-8"))
    (block,) = [node for node in tree.body if isinstance(node, ast.If)]
    typed = {
        each.asname: f".{node.module or each.name}" for node in block.body for each in node.names
    }
    assert typed == chainer_tb._MODULES and sorted(typed) == sorted(chainer_tb.__all__)
