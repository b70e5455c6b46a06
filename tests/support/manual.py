"""The code samples of the manual."""

import re

#: What the manual assumes that its reader has: a trainer with an Evaluator and a LogReport.
PRELUDE = """
import chainer_tb
import chainer
from chainer.training import extensions
from tests.support.training import make_trainer
trainer = make_trainer("result", 8, log=4, validate=True)
"""


def samples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
