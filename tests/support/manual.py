"""The code samples of the manual."""

import re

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
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
