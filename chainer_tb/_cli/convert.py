"""`chainer-tb convert`."""

from __future__ import annotations

import argparse
import signal
from typing import Callable

from .._view.logfiles.discovery import LOG_NAMES, root_of
from . import options
from .console import Console
from .converter import Converter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_conversion_options(parser)
    parser.add_argument("--follow", action="store_true", help="keep converting until Ctrl-C")
    parser.set_defaults(execute=lambda args: converting(args, _convert))


def add_conversion_options(parser: argparse.ArgumentParser) -> None:
    options.add_paths(parser)
    parser.add_argument(
        "--out",
        type=options.path,
        metavar="DIR",
        help="mirror the tree here instead of writing into it",
    )
    options.add_entries(parser)
    parser.add_argument(
        "--step",
        choices=["iteration", "epoch"],
        default="iteration",
        help="the x axis (default: iteration)",
    )
    parser.add_argument(
        "--log-name",
        action="append",
        metavar="NAME",
        help=f"a name or glob pattern of logs; may be repeated (default: {', '.join(LOG_NAMES)})",
    )


def converting(
    args: argparse.Namespace, work: Callable[[argparse.Namespace, Converter, Console], int]
) -> int:
    """Gives `work` a converter, and ends with its summary, also after Ctrl-C."""
    console = Console()
    converter = Converter(args, console)
    # A job scheduler's SIGTERM should end as tidily as Ctrl-C.
    earlier_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = work(args, converter, console)
    except KeyboardInterrupt:
        status = 0 if args.follow else 130
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    if converter.has_logs or args.command != "view":
        console.result(converter.summary())
    return status or int(converter.has_failed)


def _convert(args: argparse.Namespace, converter: Converter, console: Console) -> int:
    found = converter.convert_changed()
    if args.follow:
        converter.follow()
    elif not found:
        names = " or ".join(args.log_name or LOG_NAMES)
        console.problem(
            "warning", root_of(args.paths), f"no file is called {names}; see --log-name"
        )
    return 0
