"""The code samples of the manual."""

import re

from tests.support.children import ROOT

#: What the manual assumes that its reader has: a trainer with an Evaluator and a LogReport, or
#: the parts of a loop.
PRELUDE = """
import chainer_tb
import chainer
from chainer.training import extensions
from tests.support.training import dataset, make_trainer
trainer = make_trainer("result", 8, log=4, validate=True)
optimizer = trainer.updater.get_optimizer("main")
model = optimizer.target
batches = [chainer.dataset.concat_examples(dataset())] * 3
"""


def samples(page, language="python"):
    return _samples_in(page.read_text(encoding="utf-8"), language)


def recipe(title, language="python"):
    """The samples under a heading of the page of recipes."""
    sections = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8").split("\n## ")
    (section,) = [text for text in sections if text.startswith(title)]
    return _samples_in(section, language)


def _samples_in(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
