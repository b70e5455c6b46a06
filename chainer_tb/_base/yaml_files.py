"""Reads YAML, with the PyYAML that the user's environment may have."""

from __future__ import annotations

import importlib
import re
from typing import Any

#: PyYAML follows YAML 1.1, where a number with an exponent also needs a point and a sign.
_EXPONENT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)[eE][-+]?[0-9]{1,3}$")


def parse_yaml(data: bytes, has_objects: bool = False) -> object:
    """If it `has_objects` of Python's, each gives its name or its plain contents. No code runs."""
    try:
        yaml = importlib.import_module("yaml")
    except ImportError:
        raise ValueError("reading YAML needs PyYAML. Install it with: pip install pyyaml") from None
    loader: Any = type("Loader", (yaml.SafeLoader,), {})  # The script's own stays as it is.
    loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, list("-+.0123456789"))
    if has_objects:
        loader.add_multi_constructor("tag:yaml.org,2002:python/", _plain_object)
    try:
        return yaml.load(data, loader)
    except (ValueError, RecursionError):
        raise
    except Exception as error:  # A wrong value under a tag raises more kinds than YAMLError.
        # The error's own text quotes the line, which may hold a credential.
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "it is not valid YAML")
        raise ValueError(f"line {mark.line + 1}: {cause}" if mark else cause) from None


def _plain_object(loader: Any, kind: str, node: Any) -> object:
    if node.id == "mapping":
        return loader.construct_mapping(node, deep=True)
    if node.id == "sequence":
        return loader.construct_sequence(node, deep=True)
    return loader.construct_scalar(node) or kind.rpartition(".")[2]
