"""The hyperparameters that chainer-tb run takes from a script's arguments and their files."""

import json
import sys

from chainer_tb._base.parses import Parse
from chainer_tb._base.warnings import WarnOnce
from chainer_tb._chainer.unedited.arguments import hparams_of

import pytest
import yaml

from tests.support.command import run_script, write_log
from tests.support.events import tree


def from_arguments(folder, **arguments):
    messages = []
    parse = Parse(None, arguments, [], folder, {})
    return hparams_of([parse], [], WarnOnce(messages.append)), messages


def test_a_script_with_a_settings_file_that_parses_twice_and_changes_folder(out):
    write_log(out.parent / "gan.yml", "adam: {alpha: 0.002}\ntoken: hidden\ndb: {password: 975311}")
    code = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--config"), parser.add_argument("--rate", type=float, default=0.1)
args, defaults = parser.parse_args(), parser.parse_args([])
os.chdir("/")
make_trainer(out, 2).run()
"""
    assert not run_script(out, code, arguments=["--rate", 0.5, "--config", "gan.yml"])
    found = json.loads((out / "tb" / "config.json").read_text())["hparams"]
    found.pop("Trainer", None)
    assert found == {
        "config": "gan.yml",
        "rate": 0.5,
        "config.adam": {"alpha": 0.002},
        "config.token": "***",
        "config.db": {"password": "***"},
    }
    assert not any(b"hidden" in content for content, _ in tree(out).values())


@pytest.mark.parametrize(
    ("parses", "expected"),
    [
        ([(None, 1), ([], 0)], 1),
        ([(["typed"], 1), ([], 0)], 1),
        ([([], 0), (None, 1)], 1),
        ([(None, 1), (["a trial's"], 2)], 2),
        ([(["a trial's"], 2), ([], 0)], 0),
    ],
)
def test_which_parse_counts(parses, expected):
    parses = [Parse.of(words, {"rate": rate}, []) for words, rate in parses]
    assert hparams_of(parses, ["typed"], WarnOnce())["rate"] == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["a.json", "a.YAML"])
def test_a_file_as_people_save_it_and_name_it(tmp_path, name, encoding):
    path = write_log(tmp_path / name, '{\r\n"name": "é"\r\n}\r\n'.encode(encoding))
    with path.open("rb") as file:
        for given in name, path, file, ["none.json", name]:
            found, messages = from_arguments(tmp_path, config=given)
            assert found["config.name"] == "é" and not messages


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{\n"a": 1,,}', "line 2, column"),
        ("a.json", b'{"a": "\xe9"}', "utf-8"),
        ("a.json", '{"a":' * 100_000, "nested"),
        ("a.json", " " * 1_000_001, "limit is 1,000,000"),
        ("a.json", json.dumps({"a": [0] * 100_001}), "100,000 values"),
        ("a.yml", "a: 1\npassword: hidden: b", "line 2"),
        ("a.yml", "a: !!python/object/apply:os.getpid []", "python/object"),
        ("a.yml", b"a: \xe9!", "invalid"),
        ("a.yml", "a: &a [*a]", "cycle"),
        ("a.yml", "a: 2020-13-45", "month"),
        ("a.yml", "a: !!timestamp b", "not valid YAML"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_read_costs_only_itself(tmp_path, name, content, cause):
    write_log(tmp_path / name, content)
    write_log(tmp_path / "good.json", '{"b": 2}')
    found, (message,) = from_arguments(tmp_path, bad=name, good="good.json")
    assert found == {"bad": name, "good": "good.json", "good.b": 2}
    assert name in message and cause in message and "hidden" not in message


def test_files_that_hold_no_settings_are_passed_over(tmp_path):
    write_log(tmp_path / "list.json", "[1]")
    write_log(tmp_path / "key.json", '{"id": "hidden"}')
    arguments = {"data": "list.json", "result": "later.json", "long": "a" * 5000 + ".json"}
    found = from_arguments(tmp_path, **arguments, credentials="key.json")
    assert found == ({**arguments, "credentials": "***"}, [])


def test_without_pyyaml_the_warning_says_so(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    write_log(tmp_path / "a.yaml", "a: 1")
    assert "pip install pyyaml" in from_arguments(tmp_path, config="a.yaml")[1][0]


def recorded(out):
    found = json.loads((out / "tb" / "config.json").read_text())["hparams"]
    return {name: value for name, value in found.items() if name != "Trainer"}


ARGPARSE = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--config"), parser.add_argument("--width", type=int)
main(parser.parse_args().config)
"""
CLICK = """
import click
@click.group()
@click.option("--config")
def group(config): pass
@group.command()
@click.option("--width", default=3)
def train(width): main("c.json")
group()
"""


@pytest.mark.parametrize(
    ("code", "command"), [(ARGPARSE, []), (CLICK, ["train"])], ids=["argparse", "click"]
)
def test_a_settings_file_is_read_when_the_arguments_are_parsed(out, code, command):
    write_log(out.parent / "c.json", '{"depth": 5}')
    head = "def main(path):\n Path(path).write_text('{\"depth\": 6}')\n make_trainer(out, 1).run()"
    assert not run_script(
        out, head + code, arguments=["--config", "c.json", *command, "--width", 7]
    )
    assert recorded(out) == {"config": "c.json", "width": 7, "config.depth": 5}


@pytest.mark.slow
@pytest.mark.parametrize(
    "code", ["", "import argparse; argparse.ArgumentParser().parse_known_args()"]
)
def test_words_that_no_parser_knows_are_recorded_as_the_command_line(out, code):
    words = ["lr=0.1", "a b", "--password", "n0t-real"]
    assert not run_script(out, f"{code}\nmake_trainer(out, 1).run()", arguments=words)
    assert recorded(out) == {"command_line": "lr=0.1 'a b' --password ***"}


def test_a_number_with_an_exponent_in_yaml(tmp_path):
    write_log(tmp_path / "a.yml", "a: [2e-5, 1E3, -1.5e3, .5e1, '2e-5', 1e, e5, 12e4567]")
    found, _ = from_arguments(tmp_path, config="a.yml")
    assert found["config.a"] == [2e-5, 1000, -1500, 5, "2e-5", "1e", "e5", "12e4567"]
    assert yaml.safe_load("2e-5") == "2e-5"
