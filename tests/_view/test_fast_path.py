"""`read` against a plain loop over protobuf."""

import random
import struct
from unittest import mock

import chainer_tb

import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray

from tests.support.events import read_events, record

# Tags of several lengths make events of one length with steps of another.
TAGS = ["a", "b", "ab", "ba", "abc", "é", "\x01\x01\x01\x01"]
STARTS = [0, 100, 16_300, 2**21 - 50, 2**62, -50]


def number(draw, code):
    special = [0.0, -0.0, 1.0, float("inf"), float("nan")]
    raw = struct.unpack(code, bytes(draw.randrange(256) for _ in range(struct.calcsize(code))))
    return draw.choice([*special, *raw * 10])


def value(draw, tag, form):
    metadata = {"plugin_data": {"plugin_name": "scalars"}}
    forms = {
        "simple": {"simple_value": number(draw, "f")},
        "content": {"tensor": {"dtype": 1, "tensor_content": struct.pack("f", number(draw, "f"))}},
        "float": {"tensor": {"dtype": 1, "float_val": [number(draw, "f")]}, "metadata": metadata},
        "double": {"tensor": {"dtype": 2, "double_val": [number(draw, "d")]}, "metadata": metadata},
        "picture": {"image": {"encoded_image_string": bytes([draw.randrange(256)])}},
        "large": {"image": {"encoded_image_string": bytes(draw.randrange(3000))}},
        "hparams": {
            "tensor": {"dtype": 1, "float_val": [0.0]},
            "metadata": {"plugin_data": {"plugin_name": "hparams"}},
        },
    }
    return {"tag": tag, **forms[form]}


def payloads(draw):
    forms = ["simple"] * 4 + ["content", "float", "double", "picture", "large", "hparams"]
    shapes = [
        [(draw.choice(TAGS), draw.choice([form] * 5 + forms)) for _ in range(draw.randint(1, 3))]
        for form in draw.choices(forms, k=draw.randint(1, 9))
    ]
    step = draw.choice(STARTS)
    for _ in range(draw.choice([5, 400])):
        step += draw.randint(0, 1)
        if draw.random() < 0.004:
            step -= draw.randint(0, 40)
            yield Event(step=step, session_log={"status": "START"}).SerializeToString()
        summary = {"value": [value(draw, *each) for each in draw.choice(shapes)]}
        parts = [Event(wall_time=number(draw, "d")), Event(step=step), Event(summary=summary)]
        if draw.random() < 0.05:
            draw.shuffle(parts)  # Fields may come in any order.
        yield b"".join(part.SerializeToString() for part in parts)


def says_scalar(value):
    return value.HasField("simple_value") or value.metadata.plugin_data.plugin_name == "scalars"


def plain_loop(folder):
    curves = {}
    for event in read_events(folder):
        undeclared = {each.tag for each in event.summary.value if not says_scalar(each)}
        for each in event.summary.value:
            is_simple, plugin = each.HasField("simple_value"), each.metadata.plugin_data.plugin_name
            # A tag's first event says whether it is a scalar.
            is_scalar = each.tag not in undeclared
            curve = curves.setdefault(each.tag, [] if is_scalar else None)
            if curve is None or each.HasField("image") or plugin == "hparams":
                continue
            while curve and curve[-1][0] >= event.step:
                curve.pop()
            number = each.simple_value if is_simple else make_ndarray(each.tensor).item()
            curve.append((event.step, event.wall_time, number))
    return [(tag, *point) for tag in sorted(curves) for point in curves[tag] or ()]


@pytest.mark.parametrize("seed", range(40))
def test_the_fast_path_equals_a_plain_loop(tmp_path, seed):
    draw = random.Random(seed)
    for name in range(draw.randint(1, 3)):
        data = b"".join(map(record, payloads(draw)))
        (tmp_path / f"events.out.tfevents.{name}").write_bytes(data)
    with mock.patch(
        "chainer_tb._view.reading.blocks._BLOCK_BYTES", draw.choice([2000, 9000, 10**6])
    ):
        table = chainer_tb.read(tmp_path)
    found = zip(*(table[column].tolist() for column in table.columns[1:]))
    assert list(map(repr, found)) == list(map(repr, plain_loop(tmp_path)))


@pytest.mark.parametrize("bad", [b"\x0f" * 9, b"\x0c" * 9], ids=["no such type", "an early end"])
def test_a_sound_record_that_is_no_event_is_damage(tmp_path, bad):
    good = Event(step=1, summary={"value": [{"tag": "a", "simple_value": 2}]}).SerializeToString()
    (tmp_path / "events.out.tfevents.1").write_bytes(record(bad) * 20 + record(good))
    with pytest.warns(chainer_tb.ChainerTBWarning, match="damaged at byte 0"):
        assert list(chainer_tb.read(tmp_path)["value"]) == [2]


@pytest.mark.parametrize("keys", [300, 6000])
def test_events_of_many_keys_that_overlap(tmp_path, keys):
    draw = random.Random(keys)
    events = [
        Event(step=step, summary={"value": [value(draw, f"k{n}", "simple") for n in chosen]})
        for step in [*range(120, 135), 130, 131]
        for chosen in [range(keys) if step % 3 else range(keys // 2, keys + 9)]
    ]
    data = b"".join(record(event.SerializeToString()) for event in events)
    (tmp_path / "events.out.tfevents.1").write_bytes(data)
    table = chainer_tb.read(tmp_path)
    found = zip(*(table[column].tolist() for column in table.columns[1:]))
    assert list(map(repr, found)) == list(map(repr, plain_loop(tmp_path)))
