"""A credential inside a text reaches no file. Every secret here is made up."""

import json
import sys

from chainer_tb import SummaryWriter, TensorboardReport, Text, Writer, compare, read

import pytest

from tests.support.command import command, entries, write_log
from tests.support.events import tree
from tests.support.training import at, caught, throw, train

SECRET = "n0t-real"
#: Each text, and what is kept of it.
TEXTS = [
    ("postgres://me:{}@db.invalid/x", "postgres://***@db.invalid/x"),
    ("mysql://me:p@{}@db.invalid/x", "mysql://***@db.invalid/x"),
    ("mysql://me:a/#?{}@db.invalid/x", "mysql://***@db.invalid/x"),
    ("redis://:{}@db.invalid:1", "redis://***@db.invalid:1"),
    ("https://{}:x-oauth-basic@git.invalid", "https://***@git.invalid"),
    ("slack://T0/B0/{}", "slack://***"),
    ("retries with url: /services/T0/B0/{} (down)", "retries with url: /services/*** (down)"),
    ("train.py --db-pass {} --lr 1", "train.py --db-pass *** --lr 1"),
    ("api_key {} lr 1", "api_key *** lr 1"),
    (
        "'['put', '--password', '{}']' failed",
        "'['put', '--password', '***']' failed",
    ),
    ("Namespace(pwd='{}', lr=1)", "Namespace(pwd='***', lr=1)"),
    ("Server=a;Pwd={};Port=1", "Server=a;Pwd=***;Port=1"),
    ("db.password=a,{},lr=1", "db.password=***,lr=1"),
    ("X-Api-Key: {}", "X-Api-Key: ***"),
    ("bad header Bearer {}", "bad header Bearer ***"),
    ("bad ghp_aaaaaaaaaaaaaaaaaaaa{}", "bad ***"),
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
    "ssh://git@git.invalid/x https://a.invalid:80/me@2?n=1 password authentication failed, "
    "invalid token in line 3, KeyError: 'label', key: main/loss, --num-passes 2, "
    "token = vocab[word], key=operator.itemgetter(1)"
)
#: Arguments of ChainerCV, ChainerRL, ESPnet, fairseq, timm and Transformers, with usual values.
REAL_SETTINGS = {
    "allow_variable_data_keys": False, "batch_sort_key": "shuffle", "guided_attn_loss_sigma": 0.4,
    "key_file": "exp/keys.1.scp", "start_token_id": 250004, "token_list": "data/bpe5000/tokens.txt",
    "token_type": "bpe", "tokenizer": "t5-small", "input_key": "jpg;png;webp", "max_tokens": 400000,
    "max_new_tokens": 4096, "tokens_per_sample": 1024, "eos_token": "<|endoftext|>", "key_dim": 64,
    "word_delimiter_token": "|", "use_auth_token": True, "hub_token": None, "num_passes": 2,
    "observation_key": "validation/main/accuracy", "keys": ["main/loss", "main/mAP@0.5"],
    "n_keypoints": 17, "hooks": "WeightDecay, GradientClipping", "features": ["token", "pos"],
    "data_url": "https://a.invalid/voc.tar?download=1", "author": "me", "passage_length": 100,
}  # fmt: skip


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
    assert compare(out)["detail"][0].startswith("OSError: postgres://***@db.invalid")
    assert tree(out) == before


def stored(out, hparams):
    with Writer(out, hparams=hparams) as writer:
        writer.write({"loss": 1}, 1)
    return json.loads((out / "config.json").read_text())["hparams"]


def test_the_settings_of_real_scripts_keep_their_values(out):
    assert stored(out, REAL_SETTINGS) == REAL_SETTINGS


@pytest.mark.parametrize("value", [SECRET, 73914628, b"n0t-real"])
def test_a_value_of_any_type_is_masked_under_a_usual_name(out, value):
    names = """db_pass pwd db_pwd PGPASSWORD smtp_pass openai_key mlflow_token kaggle_key slack_hook
    pass key auth sendgrid_key mapbox_token apikey clientSecret password_2 API_KEY_PROD dbpass
    aws_access_key_id secret_key_base webhook_url"""
    for name in names.split():
        assert stored(out / name, {name: value}) == {name: "***"}


def test_ordinary_words_are_masked_in_a_query_and_in_the_path_of_a_hook(out):
    given = {"a": "https://a.invalid/x?key=abc&n=1", "b": "https://a.invalid/hooks/abc"}
    masked = {"a": "https://a.invalid/x?key=***&n=1", "b": "https://a.invalid/hooks/***"}
    assert stored(out, {**given, "c": "src/hooks/a1.py"}) == {**masked, "c": "src/hooks/a1.py"}


def test_a_name_may_stand_beside_its_value_or_above_it(out):
    given = {
        "opts": ["api_key", "letmein", "lr", "1", "--pass", 1234, "db.password=a b"],
        "env": [{"name": "API_KEY", "value": "a"}, {"name": "MODE", "value": "fast"}],
        "wandb": {"key": "a", "project": "b"},
        f"https://me:{SECRET}@a.invalid": 1,
    }
    assert stored(out, given) == {
        "opts": ["api_key", "***", "lr", "1", "--pass", "***", "db.password=***"],
        "env": [{"name": "API_KEY", "value": "***"}, {"name": "MODE", "value": "fast"}],
        "wandb": {"key": "***", "project": "b"},
        "https://***@a.invalid": 1,
    }


@pytest.mark.parametrize("source", ["a setting", "a URL", "the environment", "the command line"])
def test_a_known_secret_is_masked_wherever_else_it_appears(out, source, monkeypatch):
    hparams = {"note": f"try {SECRET}"}
    if source == "the environment":
        monkeypatch.setenv("DB_PASSWORD", SECRET)
    elif source == "the command line":
        monkeypatch.setattr(sys, "argv", ["train.py", "--password", SECRET])
    else:
        hparams["db"] = {"pass": SECRET} if source == "a setting" else f"db://me:{SECRET}@a.invalid"
    assert stored(out, hparams)["note"] == "try ***"
    with caught() as messages, pytest.raises(KeyError), SummaryWriter(out) as writer:
        writer.add_text("arguments", f"[{SECRET}]")
        writer.add_scalar("loss", lambda: throw(OSError(SECRET)), 2)
        writer.add_scalar("loss", 1, 2)
        raise KeyError(SECRET)
    assert len(messages) == 1 and "OSError('***')" in messages[0]
    assert not any(SECRET.encode() in content for content, _ in tree(out).values())


def test_a_folder_or_a_short_word_does_not_become_a_known_secret(out, monkeypatch):
    out.mkdir()
    monkeypatch.setenv("JOB_PWD", str(out))
    found = stored(out, {"password": "test", "split": "test", "data": str(out)})
    assert found == {"password": "***", "split": "test", "data": str(out)}


def test_a_text_that_only_looks_like_a_credential_is_the_users_own(out):
    with Writer(out) as writer:
        writer.write({"sample": Text("the password: swordfish")}, 1)
    assert any(b"swordfish" in content for content, _ in tree(out).values())


def test_names_and_args_files_are_masked_when_read_and_runs_stay_apart(out):
    for number in 1, 2:
        log = [{**entry, f"db://a:{SECRET}@b": 1} for entry in entries(number)]
        folder = write_log(out / f"password={SECRET}{number},lr=1" / "log", log).parent
        write_log(folder / "args", json.dumps({"db_pass": SECRET * number, "seed": number}))
    before = tree(out)
    assert sorted(set(read(out)["run"])) == ["password=***,lr=1", "password=***,lr=1 (2)"]
    assert SECRET not in compare(out).drop(columns="path").to_csv() + command("export", out)[1]
    assert tree(out) == before


def test_a_key_that_names_a_value_is_a_text_like_any_other(out):
    given = {"tag": {"key": f"db://me:{SECRET}@a.invalid", "value": 1}}
    assert stored(out, given) == {"tag": {"key": "db://***@a.invalid", "value": 1}}
