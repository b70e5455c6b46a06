"""Reads event files with none of the package's code."""

import collections
import io
import struct

import numpy as np
import PIL.Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.util.tensor_util import make_ndarray
from tensorboardX.record_writer import masked_crc32c


def event_files(folder):
    return sorted(folder.glob("*tfevents*"))


def history_files(folder):
    """Without the file of the hyperparameters."""
    return [path for path in event_files(folder) if path.suffix != ".config"]


def read_file(path):
    """Every byte must belong to a valid record."""
    data, at, events = path.read_bytes(), 0, []
    while at < len(data):
        length, checksum = struct.unpack_from("<QI", data, at)
        assert checksum == masked_crc32c(data[at : at + 8])
        payload = data[at + 12 : at + 12 + length]
        assert struct.unpack_from("<I", data, at + 12 + length)[0] == masked_crc32c(payload)
        events.append(Event.FromString(payload))
        at += length + 16
    return events


def read_events(folder):
    return [event for path in event_files(folder) for event in read_file(path)]


def values(folder, tag):
    """(step, value proto) pairs."""
    return [(e.step, v) for e in read_events(folder) for v in e.summary.value if v.tag == tag]


def steps(folder, tag):
    return [step for step, _ in values(folder, tag)]


def scalars_in(events):
    curves = collections.defaultdict(list)
    for event in events:
        for value in event.summary.value:
            if value.HasField("simple_value"):
                curves[value.tag].append((event.step, value.simple_value))
    return dict(curves)


def scalars(folder):
    return scalars_in(read_events(folder))


def set_aside(folder):
    return [e for path in sorted(folder.glob("set-aside/*/*.records")) for e in read_file(path)]


def accumulator(folder):
    return EventAccumulator(str(folder), size_guidance={"tensors": 0})


def loaded_scalars(loader):
    """What TensorBoard's Python loader shows now."""
    loader.Reload()
    tags = loader.PluginTagToContent("scalars") if "scalars" in loader.ActivePlugins() else []
    curves = {
        t: [(e.step, float(make_ndarray(e.tensor_proto))) for e in loader.Tensors(t)] for t in tags
    }
    return {tag: points for tag, points in curves.items() if points}


def curves_of(log, step="iteration"):
    curves = collections.defaultdict(list)
    for entry in log:
        for key, value in entry.items():
            if key != step:
                curves[key].append((entry[step], float(np.float32(value))))
    return dict(curves)


def assert_exact(folder, log):
    assert log
    assert scalars(folder) == curves_of(log)
    assert loaded_scalars(accumulator(folder)) == curves_of(log)


def pixels(value):
    return np.asarray(PIL.Image.open(io.BytesIO(value.image.encoded_image_string)))


def charts(folder):
    """The last layout, as {title: regexes} for lines and {title: (value, lower, upper)}."""
    found = values(folder, "custom_scalars__config__")
    layout = Layout.FromString(found[-1][1].tensor.string_val[0] if found else b"")
    return {
        chart.title: list(chart.multiline.tag)
        or next((s.value, s.lower, s.upper) for s in chart.margin.series)
        for category in layout.category
        for chart in category.chart
    }


def tree(folder):
    """Every file's bytes and time."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def record(payload):
    head = struct.pack("<Q", len(payload))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (head, payload))
