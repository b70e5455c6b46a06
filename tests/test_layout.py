"""The order of the folders, as in docs/architecture.md."""

import ast
import collections
import importlib.util

import pytest

from tests.support.children import ROOT, python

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


def sources():
    for path in (ROOT / "chainer_tb").glob("**/*.py"):
        yield path.relative_to(ROOT).with_suffix("").parts, path.read_text(encoding="utf-8")


def test_a_folder_imports_only_from_those_before_it():
    upward = [
        (parts[-1], layer)
        for parts, source in sources()
        for layer in imported_layers(source, ".".join(parts[:-1]))
        if LAYERS.index(layer) > LAYERS.index(parts[1])
    ]
    # SummaryWriter's methods that take a Chainer model import the tracing when they are called.
    assert upward == [("summary_writer", "_chainer")]


def test_only_one_folder_imports_chainer():
    """Every other module is really imported, so this also sees an import through a third one."""
    modules = [
        ".".join(parts).replace(".__init__", "")
        for parts, _ in sources()
        if parts[1] not in ("_chainer", "__main__")
    ]
    code = f"""import importlib, sys
from tensorboard.plugins.mesh import plugin_data_pb2  # As the server does, for tensorboardX 1.8.
sys.modules["tensorboardX.proto.plugin_mesh_pb2"] = plugin_data_pb2
for name in {modules}:
    importlib.import_module(name)
    assert "chainer" not in sys.modules, name
"""
    assert len(modules) > 100
    python("-c", code)


def test_no_two_files_or_classes_have_one_name():
    trees = (ast.parse(source) for _, source in sources())
    names = [parts[-1] for parts, _ in sources() if parts[-1] != "__init__"]
    names += [
        n.name.lstrip("_") for tree in trees for n in tree.body if isinstance(n, ast.ClassDef)
    ]
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []
