"""A credential inside a text reaches no file. Every secret here is made up."""

import json

from chainer_tb import TensorboardReport, compare

import pytest

from tests.support.events import tree
from tests.support.training import at, throw, train

SECRET = "n0t-real"
#: Each text, and what is kept of it.
TEXTS = [
    ("postgres://me:{}@db.invalid/x", "postgres://me:***@db.invalid/x"),
    ("mysql://me:p@{}@db.invalid/x", "mysql://me:***@db.invalid/x"),
    ("https://{}@git.invalid/x.git", "https://***@git.invalid/x.git"),
    ("https://a.invalid/z?n=1&token={}&m=2", "https://a.invalid/z?n=1&token=***&m=2"),
    ("https://a.invalid/z?X-Amz-Signature={}", "https://a.invalid/z?X-Amz-Signature=***"),
    ("url: /v1/models?key={} (timeout)", "url: /v1/models?key=*** (timeout)"),
    ("https://hooks.a.invalid/services/T0/{} is down", "https://hooks.a.invalid/*** is down"),
    ("https://a.invalid/api/webhooks/1/{}", "https://a.invalid/api/webhooks/***"),
    ("user=me db_password={} port=1", "user=me db_password=*** port=1"),
    ("['--api-key={}']", "['--api-key=***']"),
    ("{{'accessToken': 'a {}', 'n': 1}}", "{'accessToken': '***', 'n': 1}"),
    ("Authorization: Bearer {}", "Authorization: ***"),
]
ORDINARY = (
    "max_tokens=5 eos_token=</s> --pad-token=0 key=loss password_file=a bypass=1 "
    "ssh://git@git.invalid/x https://a.invalid:80/me@2?n=1"
)


def crash(out, text):
    with pytest.raises(ConnectionError):
        report = TensorboardReport(hparams={"source": text})
        train(out, 3, report, at(2, lambda: throw(ConnectionError(text))), snapshot=1)
    return json.loads((out / "tb" / "config.json").read_text())["hparams"]["source"]


@pytest.mark.parametrize(("text", "kept"), [*TEXTS, (ORDINARY, ORDINARY)])
def test_an_exception_and_a_hyperparameter_lose_only_their_credential(out, text, kept):
    assert crash(out, text.format(SECRET)) == kept
    assert compare(out)["detail"][0].startswith(f"ConnectionError: {kept}")
    assert not any(SECRET.encode() in content for content, _ in tree(out).values())


def test_cutting_a_long_message_leaves_no_part_of_a_password(out):
    crash(out, f"{'x' * 970} postgres://me:{SECRET * 9}@db.invalid/x")
    assert not any(SECRET.encode() in content for content, _ in tree(out).values())


def test_an_exception_that_an_earlier_release_stored_is_masked_when_read(out):
    crash(out, "x")
    status = {"ended": "failed", "error": f"OSError: postgres://me:{SECRET}@db.invalid"}
    (out / "tb" / "status.chainer_tb.json").write_text(json.dumps(status))
    before = tree(out)
    assert compare(out)["detail"][0].startswith("OSError: postgres://me:***@db.invalid")
    assert tree(out) == before
