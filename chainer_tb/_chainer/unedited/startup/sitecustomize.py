"""Python runs this as it starts, in a script under `chainer-tb run` and in that script's children.

A child may be any Python, even Python 2. So this file has no functions and no newer syntax.
"""

import json
import os
import sys

if __name__ == "sitecustomize":
    _settings = json.loads(os.environ.get("CHAINER_TB_RUN", "{}"))
    if _settings.get("python") == [sys.prefix, sys.hexversion]:
        __import__("_chainer_tb_hook").start(_settings)

    # This file hides the environment's own sitecustomize. If there is none, Python ignores the
    # ImportError, as it would without us.
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    _this = sys.modules.pop(__name__)  # Python 2 empties a module that nothing refers to.
    __import__(__name__)
