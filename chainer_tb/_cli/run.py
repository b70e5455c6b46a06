"""`chainer-tb run`: this process becomes the script's own Python."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Sequence

import psutil

from .console import Console
from .options import add_server_options, server_options

_PACKAGE = Path(__file__).resolve().parents[1]
_FLAGS = {
    "view": "serve the first Trainer's folder while the script runs",
    "histograms": "add ParameterHistograms",
    "profile": "add ProfileReport",
    "non_finite": "add NonFiniteReport",
}
#: Where Open MPI, MPICH, Intel MPI and MVAPICH tell a process its rank.
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK")


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="run a script, unedited, and write its Trainers' runs",
        usage="%(prog)s [OPTION...] (SCRIPT | -m MODULE) [ARGUMENT...]",
        allow_abbrev=False,
    )
    for flag, text in _FLAGS.items():
        parser.add_argument(f"--{flag.replace('_', '-')}", action="store_true", help=text)
    add_server_options(parser)
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module")
    parser.add_argument("script", metavar="SCRIPT", help="all that follows it is the script's")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.set_defaults(execute=_run)


def split(words: Sequence[str]) -> int:
    """The number of words that are ours. argparse would drop or interpret some of the rest."""
    valued = ("--host", "--port", "--samples")
    if words[:1] == ["run"]:
        for place in range(1, len(words)):
            if not words[place].startswith("-") and words[place - 1] not in valued:
                return place + 1
    return len(words)


def _run(args: argparse.Namespace, console: Console) -> int:
    settings = {
        **{flag: getattr(args, flag) for flag in _FLAGS},
        "server": server_options(args),
        "is_rank_zero": all(os.environ.get(name, "0") == "0" for name in _RANKS),
        "is_first": True,
        "launch": [os.getpid(), int(psutil.Process().create_time())],
        "prefix": sys.prefix,
        "package_parent": str(_PACKAGE.parent),
    }
    path = [str(_PACKAGE / "_unedited" / "startup"), os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        "CHAINER_TB_RUN": json.dumps(settings),
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
    }
    command = [sys.executable, *["-m"] * args.is_module, args.script, *args.arguments]
    if sys.platform == "win32":  # Its exec returns to the shell at once.
        return subprocess.call(command, env=environment)
    os.execve(sys.executable, command, environment)
