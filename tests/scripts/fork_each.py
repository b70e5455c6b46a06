"""Runs many scripts under one `chainer-tb run`, each in a fork, which spares the imports.

Each line of stdin is a script's path and arguments, as JSON. The answer is its exit status.
"""

import json
import os
import runpy
import sys

import chainer  # noqa: F401

for line in sys.stdin:
    if not os.fork():
        sys.argv = json.loads(line)
        os.chdir(os.path.dirname(sys.argv[0]))
        for descriptor, name in (1, "stdout"), (2, "stderr"):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
        runpy.run_path(sys.argv[0], run_name="__main__")
        break
    print(os.wait()[1], flush=True)
