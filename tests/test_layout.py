"""A layer imports only from those before it. docs/architecture.md has the same table."""

import ast
import collections
import importlib.util

import pytest

from tests.support.training import ROOT

LAYERS = [
    "_base",
    "_record",
    "_view",
    "_chainer",
    "_cli",
    "utils",
    "embedding",
    "__init__",
    "__main__",
]


def imported_layers(source, package):
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        for name in names:
            top, layer, *_ = *name.split("."), "__init__"
            if top == "chainer_tb":
                yield layer if layer in LAYERS else "__init__"


@pytest.mark.parametrize(
    ("source", "layer"),
    [
        ("from .._cli.main import main", "_cli"),
        ("from .. import _cli", "_cli"),
        ("from chainer_tb._cli import main", "_cli"),
        ("import chainer_tb._cli.main", "_cli"),
        ("def late():\n    import chainer_tb", "__init__"),
        ("from chainer_tb import Writer", "__init__"),
        ("from .state import RunState", "_record"),
    ],
)
def test_every_form_of_import_is_seen(source, layer):
    assert list(imported_layers(source, "chainer_tb._record")) == [layer]


@pytest.mark.xfail(reason="`_record` still imports tracing", strict=True)
def test_imports_run_one_way():
    for path in (ROOT / "chainer_tb").glob("**/*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for layer in imported_layers(path.read_text(encoding="utf-8"), ".".join(parts[:-1])):
            assert LAYERS.index(layer) <= LAYERS.index(parts[1]), (path, layer)


def test_no_two_files_or_classes_have_one_name():
    paths = list((ROOT / "chainer_tb").glob("**/*.py"))
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in paths)
    names = [path.name for path in paths if path.name != "__init__.py"]
    names += [
        n.name.lstrip("_") for tree in trees for n in tree.body if isinstance(n, ast.ClassDef)
    ]
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []
