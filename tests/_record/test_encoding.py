from chainer_tb._base.numbers import MAX_STEP
from chainer_tb._record.store import history
from chainer_tb._record.tfevents import encoding, records

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event


@given(
    st.dictionaries(st.text(max_size=200), st.floats(allow_nan=False), min_size=1),
    st.integers(0, MAX_STEP),
)
def test_hand_packed_scalars_are_what_protobuf_reads(numbers, step):
    data = encoding.event(12.5, step, encoding.ScalarBody(list(numbers))(list(numbers.values())))
    event = Event.FromString(data)
    with np.errstate(over="ignore"):
        expected = {tag: float(np.float32(number)) for tag, number in numbers.items()}
    assert {value.tag: value.simple_value for value in event.summary.value} == expected
    assert (event.wall_time, event.step, encoding.step_of(data)) == (12.5, step, step)
    assert not encoding.is_header(data)


def test_a_file_cut_anywhere_gives_its_whole_records(tmp_path):
    payloads = [b"one", b"", b"three" * 9]
    data, path = records.frame(payloads), tmp_path / "file"
    ends = np.cumsum([len(payload) + 16 for payload in payloads])
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        whole = int((ends <= size).sum())
        assert list(history.read_records(path)) == payloads[:whole]
        assert history.is_torn(path, [0, *ends][whole])
