import inspect
import operator
import re
import shlex
import subprocess

import chainer_tb
from chainer_tb._cli.main import parse

import pytest

from tests.support.children import ROOT, python
from tests.support.events import scalars, scalars_in, set_aside, steps
from tests.support.manual import PRELUDE, samples
from tests.support.training import make_trainer, train

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("**/*.md"))]
# The recipes and LearningReport's sample have tests of their own. W&B's samples run in
# tests/integrations, and ChainerRL's in tests/_cli.
SAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(samples(page))
    if page.stem not in ("recipes", "learning") and "wandb" not in code and "chainerrl" not in code
]


@pytest.mark.parametrize("code", SAMPLES)
def test_a_python_sample_runs(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_trainer("result", 4, log=4, validate=True, snapshot=4).run()
    names = {}
    exec(PRELUDE + code, names)
    if re.search(r"chainer_tb\.(read|compare)\(", code):
        assert "validation/main/" in capsys.readouterr().out
        return
    if "trainer.extend" in code and "trainer.run()" not in code:
        names["trainer"].run()
    assert scalars(tmp_path / "result" / "tb")


def test_the_commands_of_the_manual_parse():
    lines = [line for page in PAGES for code in samples(page, "sh") for line in code.splitlines()]
    commands = [
        shlex.split(line.partition(" > ")[0], comments=True)
        for line in lines
        if line.startswith("chainer-tb ")
    ]
    names = {parse(words[1:]).command for words in commands}
    assert names == {"compare", "convert", "export", "run", "view", "watch"}


def test_the_recipe_for_viewing_what_was_set_aside(out):
    train(out, 6, snapshot=4)
    train(out, 4, resume=4)
    (recipe,) = [
        code
        for code in samples(ROOT / "docs" / "reference" / "resuming.md", "sh")
        if "set-aside" in code
    ]
    subprocess.run(["sh", "-ec", recipe], cwd=out.parent, check=True)
    assert steps(out / "abandoned", "epoch") == [5, 6]
    assert scalars(out / "abandoned") == scalars_in(set_aside(out / "tb"))


def test_the_reference_has_every_name_and_argument():
    reference = (ROOT / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    inside = {"utils.make_grid", "embedding.add_embedding"}
    for name in {*chainer_tb.__all__, *inside} - {"ChainerTBWarning", "embedding", "utils"}:
        signature = re.search(rf"`{name}\((.*?)\)`", reference, re.S)[1]
        for argument in inspect.signature(operator.attrgetter(name)(chainer_tb)).parameters:
            assert re.search(rf"\b{argument}\b", signature), (name, argument)


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / (name or page.name)
            assert target.exists(), (page, link)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
                assert anchor in anchors, (page, link)


def test_the_changelog_begins_with_this_version():
    version = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.M)[1]
    assert chainer_tb.__version__ == version
    assert python("-m", "chainer_tb", "--version").stdout == f"chainer-tb {version}\n"
