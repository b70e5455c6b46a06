"""What works under python works under chainer-tb run."""

import glob
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests._chainer.unedited.test_run import plain
from tests.support.board import eventually
from tests.support.children import python
from tests.support.command import RUN, run_script, running, script_in, write_log
from tests.support.events import steps

EXTRAS = "--histograms", "--profile", "--non-finite"


def test_a_trainer_pickles_before_during_and_after_training(out):
    code = """
import copy, pickle
def keep(trainer):
    with open(f"{out}.{trainer.updater.iteration}", "wb") as file:
        pickle.dump(trainer, file)
trainer = make_trainer(out, 4)
assert pickle.loads(pickle.dumps(trainer)).get_extension("TensorboardReport")
trainer.extend(keep, trigger=(1, "iteration"))
trainer.run()
copy.deepcopy(trainer), keep(trainer)
"""
    run_script(out, code, *EXTRAS)
    assert steps(out / "tb", "main/loss") == [1, 2, 3, 4]
    pickles = [path.read_bytes() for path in out.parent.glob("result.*")]
    assert len(pickles) == 4 and not any(b"chainer_tb" in each for each in pickles)


def test_chainer_has_its_real_spec_and_asking_imports_nothing(tmp_path):
    code = """
import importlib.util, pkgutil, sys
spec = importlib.util.find_spec("chainer")
print(spec.origin, spec.submodule_search_locations, type(spec.loader), "numpy" in sys.modules)
print(len(pkgutil.get_data("chainer", "__init__.py")), sys.modules["chainer"].__spec__.origin)
"""
    script = write_log(tmp_path / "script.py", code)
    ours, theirs = python(*RUN, script).stdout, plain(script).stdout
    assert ours == theirs.replace("True", "False")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["-OO", "-Wignore", "-B"], []),
        ([], ["-OO", "-uW", "ignore", "-B"]),
        (["-I"], ["-BXdev"]),
    ],
)
@pytest.mark.slow
def test_pythons_own_options_reach_the_script(tmp_path, before, after):
    code = """
import sys
print(sys.flags.optimize, sys.flags.dont_write_bytecode, sys.flags.dev_mode, sys.warnoptions)
"""
    script = write_log(tmp_path / "script.py", code)
    ours = python(*before, *RUN, *after, script)
    assert ours.stdout == python(*before, *after, script).stdout and "no Trainer" in ours.stderr


@pytest.mark.slow
def test_warnings_as_errors_stop_the_script_only_for_its_own(out):
    code = """
import warnings
trainer = make_trainer(out, 4, log=0)
trainer.extend(extensions.LogReport(postprocess=lambda entry: entry.update(note="text")))
trainer.run()
with pytest.raises(UserWarning):
    warnings.warn("its own")
warnings.simplefilter("error", chainer_tb.ChainerTBWarning)
with pytest.raises(chainer_tb.ChainerTBWarning):
    chainer_tb.Writer(out + "/own").write({"bad": "text"}, 1)
"""
    said = run_script(out, code, "-OO", "-W", "error", *EXTRAS)
    assert "'note' holds a str" in said and steps(out / "tb", "main/predictor/l1/W/grad") == [4]


def other_pythons():
    patterns = [f"~/.pyenv/versions/{version}.*/bin/python" for version in ("2.7", "3.5", "3.6")]
    found = [path for each in patterns for path in glob.glob(os.path.expanduser(each))]
    return [*found, shutil.which("python3", path=os.defpath)]


def test_a_child_in_another_python_runs_as_usual(tmp_path):
    others = list(filter(None, other_pythons()))
    if not others:
        pytest.skip("needs another Python")
    child = "import sys; print([sys.path, len(sys.meta_path), sys.modules.get('sitecustomize')])"
    code = f"""
import subprocess
for each in {others}:
    subprocess.run([each, "-c", {child!r}], stderr=subprocess.STDOUT, check=True)
"""
    script = write_log(tmp_path / "script.py", code)
    assert python(*RUN, script).stdout == python(script).stdout


@pytest.mark.slow
def test_where_the_command_waits_for_the_script_ctrl_c_leaves_it_time_to_save(tmp_path):
    """This is the path for Windows, where Ctrl-C reaches every process of the console."""
    code = """
import time
try:
    print("training")
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(1)
    raise SystemExit(5)
"""
    command = """
import signal, sys
import chainer_tb._cli.run  # Its libraries must see the real platform.
from chainer_tb._cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.platform = "win32"
sys.exit(main())
"""
    words = "-c", command, "run", write_log(tmp_path / "script.py", code)
    with running(*words, start_new_session=True) as (process, output):
        eventually(lambda: "training" in output())
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("print('usage')", ["--help"]),
        ("import argparse; argparse.ArgumentParser().parse_args()", ["--wrong"]),
        (None, []),
    ],
)
def test_a_script_that_never_got_to_training_gets_no_hint(tmp_path, code, words):
    script = tmp_path / "script.py"
    done = python(*RUN, write_log(script, code) if code else script, *words, check=False)
    assert done.stdout + done.stderr and "chainer_tb:" not in done.stderr


@pytest.mark.slow
def test_a_trainer_in_a_subprocess_counts_and_leaves_no_file(out, monkeypatch):
    temporary = out.parent / "temporary"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    child = [sys.executable, str(script_in(out, "make_trainer(out, 2).run()"))]
    parent = write_log(out.parent / "parent.py", f"import subprocess; subprocess.run({child})")
    assert not python(*RUN, parent, stdin=subprocess.DEVNULL).stderr
    assert steps(out / "tb", "epoch") == [1, 2] and not list(temporary.iterdir())
