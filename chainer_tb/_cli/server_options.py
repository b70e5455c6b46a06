"""The arguments of `view` and `run` that go to the server."""

from __future__ import annotations

import argparse
import re
from typing import Any

from .._view.server.server import SAMPLES, check_samples


def add_server_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help="the port (default: 6006, or a free one)")
    parser.add_argument(
        "--samples",
        type=_samples,
        action="append",
        default=[],
        metavar="KIND=N",
        help="how many steps of a tag to serve; may be repeated "
        f"(default: {','.join(f'{kind}={count}' for kind, count in SAMPLES.items())})",
    )
    parser.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the URL"
    )


def server_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `launch`."""
    samples = {kind: count for group in args.samples for kind, count in group.items()}
    return {"host": args.host, "port": args.port, "open_browser": args.browser, "samples": samples}


def _samples(text: str) -> dict[str, int]:
    pairs = [re.fullmatch(r"\s*(\w+)=([0-9]+)\s*", part) for part in text.split(",")]
    samples = {pair[1]: int(pair[2]) for pair in pairs if pair}
    try:
        if not all(pairs):
            raise ValueError(f"expected something like images=500, not {text!r:.60}")
        check_samples(samples)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return samples
