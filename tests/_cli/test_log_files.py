"""Log files as people really have them."""

import json
import math
import os
import tempfile
from pathlib import Path

from chainer_tb._view.logfiles import parsing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.command import convert, counts, entries, write_log
from tests.support.events import curves_of, scalars, steps

LOG = entries(1, 2, 3, 4)
ARRAY = json.dumps(LOG, indent=4, ensure_ascii=False)
LINES = "".join(json.dumps(entry) + "\n" for entry in LOG)
FORMS = {
    "compact, sorted": json.dumps(LOG, separators=",:", sort_keys=True),
    "tabs": json.dumps(LOG, indent="\t"),
    "lines": LINES,
    "blank lines": "\n" + LINES.replace("\n", "\n \n"),
    "CRLF": ARRAY.replace("\n", "\r\n"),
    "BOM": ARRAY.encode("utf-8-sig"),
    "UTF-16": ARRAY.encode("utf-16"),
    "UTF-16 BE without a BOM": LINES.encode("utf-16-be"),
    "floats": json.dumps([{key: float(value) for key, value in e.items()} for e in LOG]),
    "nulls": json.dumps([{**entry, "none": None} for entry in LOG]),
    "joined arrays": json.dumps(LOG[:2]) + "\n" + json.dumps(LOG[2:]),
    "trailing comma": ARRAY[:-2] + ",]",
    "zeros at the end": ARRAY + "\0" * 9,
    "a line a key": "".join(
        json.dumps({"iteration": e["iteration"], k: e[k]}) + "\n" for e in LOG for k in e
    ),
}


def curves(tmp_path, content, *flags):
    folder = tmp_path / "my run [1] é"
    write_log(folder / "log", content)
    done = convert(folder, *flags)
    assert (done.status, done.summary) == (0, counts(converted=1))
    return scalars(folder / "tb"), done.problems


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_curves(tmp_path, form):
    assert curves(tmp_path, FORMS[form]) == (curves_of(LOG), [])


def test_sparse_keys_text_nan_and_no_elapsed_time(tmp_path):
    log = (
        '[{"iteration": 1, "a": NaN, "t": "x"}, {"iteration": 2, "b": -Infinity, "t": {"n": [1]}}]'
    )
    found, problems = curves(tmp_path, log)
    assert math.isnan(found.pop("a")[0][1]) and found == {"b": [(2, -math.inf)]}
    assert len(problems) == 1 and "'t'" in problems[0]


@pytest.mark.parametrize(
    ("log", "used", "expected"),
    [
        ([{"a": 1, "epoch": 5}, {"a": 2, "epoch": 6}], "epoch", [(5, 1), (6, 2)]),
        ([{"a": 1}, {"a": 2}], "row number", [(1, 1), (2, 2)]),
    ],
)
def test_without_an_iteration_it_says_what_the_step_is(tmp_path, log, used, expected):
    found, (problem,) = curves(tmp_path, log)
    assert found == {"a": expected} and f"using the {used}" in problem


@pytest.mark.parametrize("content", ["", " \n", "[]", "[\n]\n"])
def test_an_empty_log_is_an_empty_run(tmp_path, content):
    assert curves(tmp_path, content) == ({}, [])
    assert convert(tmp_path).summary == counts(unchanged=1)


def test_a_cut_file_gives_its_complete_entries(tmp_path):
    found, (problem,) = curves(tmp_path, ARRAY[:-30])
    assert found == curves_of(LOG[:3])
    assert "line 27: the file is cut off; using its 3 complete entries" in problem


@pytest.mark.parametrize("restart", [2, 3, 4])
def test_steps_that_go_back_keep_the_later_entries(tmp_path, restart):
    later = entries(*range(restart, 6), offset=9)
    found, (problem,) = curves(tmp_path, LOG + later)
    assert found == curves_of(LOG[: restart - 1] + later)
    assert "entry 5" in problem and "keeping the later" in problem


def test_by_epoch_a_resume_is_still_found_by_iteration(tmp_path):
    found, _ = curves(tmp_path, entries(2, 4) + entries(4, 6, offset=9), "--step", "epoch")
    assert found == curves_of(entries(2) + entries(4, 6, offset=9), "epoch")


@pytest.mark.parametrize(
    "content",
    ["Jan 1 boot\n", "[INFO] up\n", "[1, 2]", b"\x89PNG\xff", '{"level": "info"}\n', "{'a': 1}"],
)
def test_a_file_that_is_no_training_log_is_skipped_in_a_tree_and_an_error_by_name(
    tmp_path, content
):
    path = write_log(tmp_path / "log", content)
    assert convert(tmp_path)[:2] == (0, counts(skipped=1))
    status, summary, (problem,) = convert(path)
    assert (status, summary) == (1, counts(failed=1))
    assert str(path) in problem and "not a training log" in problem
    assert not (tmp_path / "tb").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ARRAY.replace('"epoch": 1,', '"epoch": 1,,', 1), "line 12, column"),
        (LINES.replace("\n", "\noops\n", 1), "line 2, column 1: not valid JSON"),
        ('[{"a": 1}, 5]', "entry 2: expected a JSON object"),
        (ARRAY.encode("latin-1"), "byte 52: not valid utf-8"),
        ('[{"a": ' + "[" * 100 + "]" * 100 + "}]", "entry 1: values are nested more than 100"),
        ('[{"a": ' + "[" * 1_000_000, "nested more than 100"),
    ],
    ids=range(6),
)
def test_a_refusal_is_one_line_and_the_rest_is_converted(tmp_path, content, cause):
    path = write_log(tmp_path / "a" / "log", content)
    write_log(tmp_path / "b" / "log", LOG)
    status, summary, (problem,) = convert(tmp_path)
    assert (status, summary) == (1, counts(converted=1, failed=1))
    assert problem.startswith(f"error: {path}: ") and cause in problem
    assert steps(tmp_path / "b" / "tb", "epoch") == [1, 2, 3, 4]


def test_a_huge_file_a_pipe_and_a_missing_file_are_refused_unread(tmp_path):
    os.truncate(write_log(tmp_path / "huge", LOG), parsing.MAX_BYTES + 1)
    os.mkfifo(tmp_path / "pipe")
    done = convert(*(tmp_path / name for name in ("huge", "pipe", "missing")))
    assert done.summary == counts(failed=3)
    for problem, cause in zip(
        done.problems, ["the limit is", "not a regular file", "No such file"]
    ):
        assert cause in problem


scalar = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4)
)
logs = st.lists(
    st.dictionaries(st.text(max_size=4), scalar | st.lists(scalar, max_size=2), max_size=3),
    max_size=4,
)


@pytest.mark.slow
@given(
    logs,
    st.sampled_from([None, 2]),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_log_cut_at_any_byte_gives_exactly_its_complete_entries(
    log, indent, lines, ascii_only, encoding
):
    text, ends = "" if lines else "[", []
    for number, entry in enumerate(log):
        text += ("\n" if lines else ", ") * bool(number)
        text += json.dumps(entry, indent=indent, ensure_ascii=ascii_only)
        ends.append(len(text.encode(encoding)))
    data = (text + ("" if lines else "]")).encode(encoding)
    with tempfile.TemporaryDirectory() as folder:
        path = write_log(Path(folder, "log"), data)
        assert parsing.read_entries(path) == (log, None)
        for size in reversed(range(4, len(data))):
            os.truncate(path, size)
            assert parsing.read_entries(path).entries == log[: sum(end <= size for end in ends)]


@given(
    st.lists(
        st.tuples(
            st.integers(0, len(LINES)),
            st.binary(max_size=3) | st.sampled_from([b"[", b"}", b"1e999", b"null", b'"']),
        )
    )
)
def test_a_mangled_log_never_gives_a_traceback(edits):
    data = LINES.encode()
    for place, patch in edits:
        data = data[:place] + patch + data[place + 1 :]
    with tempfile.TemporaryDirectory() as folder:
        done = convert(write_log(Path(folder, "log"), data))
    assert done[:2] in [(0, counts(converted=1)), (1, counts(failed=1))]
    assert done.status == 0 or len(done.problems) == 1
