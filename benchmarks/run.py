"""Runs the benchmarks named as arguments, or all. Fails if one misses its limit."""

import importlib
import platform
import sys
import time

import numpy as np

import measure

print(f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.machine()}")
for name in sys.argv[1:] or [
    "forwarding",
    "resuming",
    "reporting",
    "mnist",
    "unedited_loop",
    "converting",
    "growing",
    "reading",
    "comparing",
    "regressions",
]:
    print(f"\n{name}")
    began = time.monotonic()
    importlib.import_module(name).run()
    print(f"({time.monotonic() - began:.0f} s)")
sys.exit(f"\nMissed: {'; '.join(measure.missed)}" if measure.missed else 0)
