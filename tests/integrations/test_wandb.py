"""Runs the recipes of the manual against W&B, offline."""

import json
import struct

import pytest
from wandb.proto.wandb_internal_pb2 import Record

from tests.support.children import ROOT, python
from tests.support.manual import PRELUDE, samples
from tests.support.training import log_file

BLOCK, HEAD = 32768, 7


def history(folder):
    """The rows that `wandb sync` would upload. The file is a LevelDB log of Record protos."""
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    data, at, record = path.read_bytes(), HEAD, b""
    while at + HEAD <= len(data):
        if BLOCK - at % BLOCK < HEAD:
            at += BLOCK - at % BLOCK
            continue
        _, length, part = struct.unpack_from("<IHB", data, at)
        record += data[at + HEAD : at + HEAD + length]
        at += HEAD + length
        if part in (1, 4):  # A whole record, or its last part.
            items, record = Record.FromString(record).history.item, b""
            if items:
                yield {
                    item.key or "/".join(item.nested_key): json.loads(item.value_json)
                    for item in items
                }


@pytest.mark.parametrize(
    ("mark", "step"), [("ForwardLog", "_step"), ("sync_tensorboard", "global_step")]
)
def test_a_recipe_delivers_every_entry(tmp_path, mark, step):
    (recipe,) = [
        code
        for code in samples(ROOT / "docs" / "reference" / "integrations.md")
        if "wandb" in code and mark in code
    ]
    python("-c", PRELUDE + recipe, cwd=tmp_path)
    log = log_file(tmp_path / "result")
    rows = [row for row in history(tmp_path) if "main/loss" in row]
    assert [row[step] for row in rows] == [entry["iteration"] for entry in log] == [4, 8]
    assert [row["main/loss"] for row in rows] == pytest.approx(
        [entry["main/loss"] for entry in log]
    )
