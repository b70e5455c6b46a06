"""`chainer-tb run`: this process becomes the script's own Python."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Sequence

import psutil

from .._base.extras import how_to_install
from .._base.files import token
from .console import Console
from .options import add_server_options, server_options

_PACKAGE = Path(__file__).resolve().parents[1]
_FLAGS = {
    "view": "serve the first run's folder while the script runs",
    "histograms": "add ParameterHistograms",
    "profile": "add ProfileReport",
    "non_finite": "add NonFiniteReport",
    "learning": "add LearningReport",
}
#: Python's own options, without and with a value. -E, -I and -S would turn our hook off.
_SWITCHES, _VALUED = "bBOsu", "WX"
_TAKES_VALUE = re.compile(f"--(host|port|samples|every|images|ignore)|-[{_SWITCHES}]*[{_VALUED}]")
#: Where Open MPI, MPICH, Intel MPI and MVAPICH tell a process its rank.
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] (SCRIPT | -m MODULE) [ARGUMENT...]"
    parser.epilog = f"These go to Python: {' '.join(f'-{each}' for each in _SWITCHES + _VALUED)}"
    for flag, text in _FLAGS.items():
        parser.add_argument(f"--{flag.replace('_', '-')}", action="store_true", help=text)
    text = "iterations between histograms or profiles (default: an epoch, and sooner at first)"
    parser.add_argument("--every", type=_period, metavar="N", help=text)
    text = "show the pictures that the script saves, such as 'preview/*.png'; may be repeated"
    parser.add_argument("--images", action="append", default=[], metavar="GLOB", help=text)
    text = "a finding of --learning that you mean, as its warning names it; may be repeated"
    parser.add_argument("--ignore", action="append", default=[], metavar="NAME", help=text)
    add_server_options(parser)
    hidden: dict[str, Any] = {"dest": "python", "default": [], "help": argparse.SUPPRESS}
    for letter in _SWITCHES:
        parser.add_argument(f"-{letter}", action="append_const", const=f"-{letter}", **hidden)
    for letter in _VALUED:
        parser.add_argument(f"-{letter}", action="append", type=f"-{letter}{{}}".format, **hidden)
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module")
    parser.add_argument("script", metavar="SCRIPT", help="all that follows it is the script's")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.set_defaults(execute=_run)


def split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our words, and the script's. argparse would drop or interpret some of the latter."""
    for place in range(1, len(words)):
        if not words[place].startswith("-") and not _TAKES_VALUE.fullmatch(words[place - 1]):
            return _separate_options(words[: place + 1]), list(words[place + 1 :])
    return _separate_options(words), []


def _separate_options(words: Sequence[str]) -> list[str]:
    """Turns ``-uWignore`` into ``-u -W ignore``. Python 3.7's argparse would refuse the first."""
    separate = []
    for word in words:
        joined = re.fullmatch(f"-(?=.)([{_SWITCHES}m]*)(?:([{_VALUED}])(.+)?)?", word)
        if joined is None:
            separate.append(word)
        else:
            switches, valued, value = joined.groups("")
            separate += [*(f"-{letter}" for letter in switches + valued), *filter(None, [value])]
    return separate


def _period(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r:.60}")
    return int(text)


def _run(args: argparse.Namespace) -> int:
    if not getattr(importlib.util.find_spec("chainer"), "has_location", False):
        Console().note(f"error: {how_to_install('chainer')}")
        return 1
    options = args.arguments[: [*args.arguments, "--"].index("--")]
    will_train = {"-h", "--help"}.isdisjoint(options)
    settings = {
        **{flag: getattr(args, flag) for flag in (*_FLAGS, "every", "images", "ignore")},
        "server": server_options(args),
        "is_rank_zero": all(os.environ.get(name, "0") == "0" for name in _RANKS),
        "is_first": True,
        "expects_trainer": will_train and (args.is_module or os.path.exists(args.script)),
        "child_trained": os.path.join(tempfile.gettempdir(), f"chainer_tb-{token()}{token()}"),
        "launch": [os.getpid(), int(psutil.Process().create_time())],
        "python": [sys.prefix, sys.hexversion],
        "package_parent": str(_PACKAGE.parent),
    }
    path = [str(_PACKAGE / "_chainer" / "unedited" / "startup"), os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        "CHAINER_TB_RUN": json.dumps(settings),
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
    }
    # Options such as -O and -W that this Python was started with. No public call gives them.
    own = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]  # noqa: SLF001
    inherited = [word for word in own if word not in ("-E", "-I", "-P", "-S")]
    script = [*["-m"] * args.is_module, args.script, *args.arguments]
    command = [sys.executable, *inherited, *args.python, *script]
    if sys.platform == "win32":  # Its exec returns to the shell at once.
        # Ctrl-C reaches the script as well. If it raised here, `call` would kill the script.
        signal.signal(signal.SIGINT, lambda number, frame: None)
        return subprocess.call(command, env=environment)
    os.execve(sys.executable, command, environment)
