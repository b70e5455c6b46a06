"""What holds across features: a whole sweep has its rows and endings, and leaks nothing."""

import json
import random
import string

import chainer_tb

import pytest

from tests.support.board import Board, eventually
from tests.support.chat import service
from tests.support.children import child_env
from tests.support.command import RUN, command, running, script_in, write_log
from tests.support.events import tree
from tests.support.training import seeds

SWEEP = """
import argparse, chainer_tb, multiprocessing, sys
parser = argparse.ArgumentParser()
for name in "storage", "slack", "db-pass", "data", "config", "account", "set":
    parser.add_argument(f"--{name}")
parser.add_argument("--pwd", type=int), parser.add_argument("--opts", nargs="*")
args, rest = parser.parse_known_args()
known = [Path(args.account).read_text(), Path(args.config).read_text(), os.environ["MY_API_KEY"]]
everything = f"{args} {rest} {known} {args.db_pass} {args.pwd} {args.slack.rpartition('/')[2]}"

def trial(seed, ending):
    texts = reporter(lambda i: {"args": chainer_tb.Text(everything), "bad": lambda: fail(KeyError)})
    make_trainer(out, 4, texts, at(3, ending), seed=seed, snapshot=2).run(False)

def fail(kind):
    raise kind(everything + f" https://a.invalid/x?access_token={os.environ['UNNAMED']}")

def in_worker(*arguments):
    try:
        trial(*arguments)
    except ConnectionError:
        os._exit(1)  # Python would print the exception, which is not our doing.

trial(0, lambda: None)
worker = multiprocessing.get_context("fork").Process(
    target=in_worker, args=(100, lambda: fail(ConnectionError))
)
worker.start(), worker.join()
loop = chainer_tb.SummaryWriter(f"{out}/loop")
loop.add_hparams({**vars(args), "Trainer.main.lr": 0.5}, {})
loop.add_scalar("main/accuracy", 0.5, 1)
trial(300, lambda: sys.exit(2))
"""


@pytest.mark.parametrize("seed", seeds(1, 3))
def test_each_trial_has_its_row_and_no_file_page_or_message_has_a_secret(out, seed):
    draw, secrets = random.Random(seed), []

    def secret(letters=string.ascii_letters + string.digits):
        secrets.append(f"7{''.join(draw.choices(letters, k=draw.randint(8, 16)))}")
        return secrets[-1]

    write_log(out.parent / "me.json", json.dumps({"username": "me", "key": secret()}))
    settings = f"env:\n- name: HF_TOKEN\n  value: {secret()}\nmail: {{pass: {secret()}}}\nwidth: 5"
    write_log(out.parent / "job.yml", settings)
    arguments = f"""--storage postgresql://me:p@{secret()}@db.invalid/runs --db-pass {secret()}
    --slack https://hooks.slack.invalid/services/T0/B0/{secret()} --pwd {secret(string.digits)}
    --data https://files.invalid/a.zip?token={secret()} --config job.yml --account me.json
    --set db.password={secret()} --opts api_key {secret()} --smtp-password={secret()}"""
    environment = child_env(MY_API_KEY=secret(), UNNAMED=secret())
    out.mkdir()
    with service() as (url, messages):
        watch = "-m", "chainer_tb", "watch", out
        with running(*watch, env=child_env(CHAINER_TB_NOTIFY=url)) as (_, watched):
            eventually(watched)
            script = script_in(out, SWEEP)
            options = {"env": environment, "cwd": out.parent}
            with running(*RUN, script, *arguments.split(), **options) as (process, printed):
                assert process.wait(120) == 2, printed()
                shown = [printed()]
            eventually(lambda: len("\n".join(messages).splitlines()), 4)
            shown += [watched(), *messages]
    table = chainer_tb.compare(out).sort_values("Trainer.main.lr")
    details = table["detail"].str.extract(r"^(\w+Error|SystemExit: 2)")[0].fillna("")
    assert list(zip(table["Trainer.main.lr"], table["status"], details)) == [
        (0.1, "finished", ""),
        (0.2, "failed", "ConnectionError"),
        (0.4, "failed", "SystemExit: 2"),
        (0.5, "failed", "SystemExit: 2"),
    ]
    assert json.loads((out / "tb" / "config.json").read_text())["hparams"]["config.width"] == 5
    with chainer_tb.launch(out, port=0) as server:
        board = Board(server.url)
        eventually(lambda: len(board.hparams()), 4)
        tags = board.get("plugin/text/tags")
        shown += [board.get("plugin/text/text", run=r, tag=tag) for r in tags for tag in tags[r]]
        shown += [board.hparams(), board.get("plugin/runs/table"), board.get("plugin/runs/summary")]
    shown += [table.to_csv(), command("compare", out), command("export", out), tree(out)]
    assert "ConnectionError" in str(messages) and "'bad' is skipped" in shown[0]
    assert [each for each in secrets if each in str(shown)] == []
