"""Masks the credentials that earlier releases wrote, before TensorBoard's dashboards get them."""

from __future__ import annotations

import contextlib
import copy
import html
import json
import re
from typing import Any

import numpy as np
from tensorboard.plugins.hparams import plugin_data_pb2

from ..._base.masking import mask, mask_settings
from ..._base.names import NON_FINITE_PAGE
from ..._record.values.text import escape

_ROW = re.compile(r"<tr><td>([^<]*)</td><td><code>([^<]*)</code>")
_BETWEEN_TAGS = re.compile(r"(?<=>)[^<]+")


class MaskedData:
    """Stands in for TensorBoard's data provider. The files stay as they are."""

    def __init__(self, provider: Any) -> None:
        self._provider = provider

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    def __str__(self) -> str:
        """TensorBoard shows this, to tell which of its loaders is in use."""
        return str(self._provider)

    def list_tensors(self, *args: Any, **kwargs: Any) -> Any:
        """A run's hyperparameters are in the description of a tag."""
        runs = self._provider.list_tensors(*args, **kwargs)
        for tags in runs.values() if kwargs.get("plugin_name") == "hparams" else ():
            for tag, series in tags.items():
                tags[tag] = replaced(series, _plugin_content=_hparams(series.plugin_content))
        return runs

    def read_tensors(self, *args: Any, **kwargs: Any) -> Any:
        runs = self._provider.read_tensors(*args, **kwargs)
        for run, tags in runs.items() if kwargs.get("plugin_name") == "text" else ():
            for tag in [tag for tag in tags if tag.startswith("chainer_tb/")]:
                self._learn_secrets_of(run, args, kwargs)
                tags[tag] = [replaced(each, _numpy=_page(tag, each.numpy)) for each in tags[tag]]
        return runs

    def _learn_secrets_of(self, run: str, args: Any, kwargs: dict[str, Any]) -> None:
        """A traceback may repeat a password that only the hyperparameters give a name."""
        only_this = type(kwargs["run_tag_filter"])(runs=[run])
        experiment = kwargs["experiment_id"]
        self.list_tensors(
            *args, experiment_id=experiment, plugin_name="hparams", run_tag_filter=only_this
        )


def replaced(frozen: Any, **slots: object) -> Any:
    """The constructors of TensorBoard's records differ between its versions."""
    changed = copy.copy(frozen)
    for name, value in slots.items():
        setattr(changed, name, value)
    return changed


def _masked_cells(cells: dict[str, str]) -> dict[str, str]:
    """A list is stored as JSON. Only as a list does it show which items name which."""
    values: dict[str, Any] = dict(cells)
    for name, text in cells.items():
        with contextlib.suppress(ValueError, RecursionError):
            values[name] = json.loads(text) if text.startswith("[") else text
    shown = dict(cells)
    for name, masked in zip(values, mask_settings(values).values()):
        if masked != values[name]:
            shown[name] = masked if type(masked) is str else json.dumps(masked, ensure_ascii=False)
    return shown


def _hparams(content: bytes) -> bytes:
    data = plugin_data_pb2.HParamsPluginData.FromString(content)
    cells, plain = data.session_start_info.hparams, {}
    for name, cell in cells.items():
        is_number = cell.WhichOneof("kind") == "number_value"
        plain[name] = format(cell.number_value, ".17g") if is_number else cell.string_value
    for name, masked in _masked_cells(plain).items():
        if masked != plain[name]:
            cells[name].string_value = masked
    edited: bytes = data.SerializeToString()
    return edited


def _page(tag: str, tensor: Any) -> Any:
    def row(found: re.Match[str]) -> str:
        (masked,) = _masked_cells({html.unescape(found[1]): html.unescape(found[2])}).values()
        return f"<tr><td>{found[1]}</td><td><code>{escape(masked)}</code>"

    def text(found: re.Match[str]) -> str:
        masked = mask(html.unescape(found[0]))
        return found[0] if masked == html.unescape(found[0]) else escape(masked)

    source = tensor.item().decode(errors="replace")
    if tag != NON_FINITE_PAGE:  # Its rows are no settings, and one is called `pass`.
        source = _ROW.sub(row, source)
    return np.array(_BETWEEN_TAGS.sub(text, source).encode(), object)
