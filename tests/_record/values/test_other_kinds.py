import html
import io
import re
import wave

from chainer_tb import Audio, Mesh, PRCurve, Text

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.plugins.mesh.plugin_data_pb2 import MeshPluginData
from tensorboard.util.tensor_util import make_ndarray

from tests.support.reported import refusal, written

TRICKY = [
    "\n",
    " ",
    "    ",
    "\t",
    "```",
    "~~~",
    "</pre>",
    "<b>",
    "<!--",
    "&amp;",
    "&#1",
    "__a__",
    "# ",
    "é😀",
    "[a]: b",
    "\\",
]


@given(
    st.lists(
        st.sampled_from(TRICKY)
        | st.text(st.characters(min_codepoint=32, blacklist_categories=["Cs"]), max_size=3)
    ).map("".join)
)
@example("\n  \n\tdef __init__(self):\n\n\n")
def test_text_is_shown_verbatim(text):
    source = Event.FromString(Text(text)._encode("t", print)).summary.value[0].tensor.string_val[0]
    shown = re.fullmatch("<pre><code>([^<]*)</code></pre>", markdown_to_safe_html(source))[1]
    assert re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), shown) == text


def test_what_html_cannot_hold_is_spelled_out():
    assert (
        written(Text("\0\x1b\ud800")).tensor.string_val[0].decode()
        == "<pre><code>␀␛\\ud800</code></pre>"
    )


def test_markdown_on_request():
    source = written(Text(lambda: "**a**", markdown=True)).tensor.string_val[0]
    assert markdown_to_safe_html(source) == "<p><strong>a</strong></p>"


@pytest.mark.parametrize(
    ("data", "samples"),
    [
        (np.array([0, 0.5, 3, -3, np.nan], np.float16), [[0], [16384], [32767], [-32767], [0]]),
        (np.array([[1, 2, 3], [4, 5, 6]], np.int16), [[1, 4], [2, 5], [3, 6]]),
        (np.array([[1, 4], [2, 5], [3, 99999]]), [[1, 4], [2, 5], [3, 32767]]),
    ],
)
def test_audio(data, samples):
    with wave.open(io.BytesIO(written(Audio(data, 8000)).audio.encoded_audio_string)) as file:
        assert file.getframerate() == 8000
        assert (
            np.frombuffer(file.readframes(9), np.int16).reshape(-1, file.getnchannels()).tolist()
            == samples
        )


def test_a_point_cloud_says_that_it_has_no_faces():
    value = written(Mesh(np.eye(3), colors=np.eye(3) * 2, config={"a": np.float32(1)}), "key_COLOR")
    data = MeshPluginData.FromString(value.metadata.plugin_data.content)
    components = bytes([7 << 3, 1 << MeshPluginData.VERTEX | 1 << MeshPluginData.COLOR])
    assert value.metadata.plugin_data.content.endswith(components)
    assert data.json_config == '{"a": 1.0}'
    assert np.array_equal(make_ndarray(value.tensor), [np.eye(3) * 255])


def test_a_pr_curve_is_the_same_from_scores_and_from_counts():
    expected = [[2, 1, 1], [2, 1, 0], [0, 1, 2], [0, 1, 1], [0.5, 0.5, 1], [1, 0.5, 0.5]]
    scores = np.array([[1], [0.2], [0.7], [0.1], [0.9]], np.float16)
    for curve in (
        PRCurve(np.array([1, 1, 0, 0, -1]), scores, thresholds=3),
        PRCurve(**dict(zip(["tp", "fp", "tn", "fn"], expected))),
    ):
        assert make_ndarray(written(curve).tensor).tolist() == expected


@pytest.mark.parametrize(
    ("value", "part"),
    [
        (Audio(np.zeros((3, 9))), "(3, 9), but the shapes accepted are (T,)"),
        (Mesh(np.zeros((4, 2))), "(4, 2), but the shapes accepted are (N, 3)"),
        (Mesh(np.eye(3), faces=[[0, 1, 3]]), "index the 3 vertices"),
        (Mesh(np.eye(3), colors=np.zeros((2, 3))), "colors has shape (2, 3)"),
        (PRCurve([0, 1], np.zeros((2, 2))), "(2, 2), but the shapes accepted are (2,)"),
        (PRCurve([0, 2], [0.1, 0.2]), "t == k"),
        (PRCurve([0, 1], [-3.0, 0.2]), "sigmoid"),
        (PRCurve([0, 1]), "either"),
        (Text("x" * 2_500_000), "limit"),
        (Audio(np.zeros(34_000_000, np.int8)), "limit"),
        (Text(lambda: 1 / 0), "ZeroDivisionError"),
        ("text", "wrapping it in one of Audio"),
        (np.zeros(3), "of shape (3,)"),
    ],
)
def test_a_wrong_value_is_explained(value, part):
    assert part in refusal(value)
