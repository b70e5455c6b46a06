"""The manual's recipe for a cluster, through a real sshd on loopback."""

import contextlib
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys

import chainer_tb

import pytest

from tests.support.board import Board, eventually, free_port, wait_for_port
from tests.support.browser import browser_for, shows
from tests.support.command import processes_naming
from tests.support.events import scalars
from tests.support.manual import recipe
from tests.support.training import at, in_child, sigkill, train

SSHD = shutil.which("sshd", path="/usr/sbin")
CAN_RUN = SSHD and (os.geteuid() != 0 or os.path.isdir("/run/sshd"))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CAN_RUN, reason="needs sshd, and /run/sshd if run by root"),
]


@pytest.fixture
def ssh(tmp_path):
    """The words of an ssh command for which `cluster` is the folder of that name."""
    port, key, home = free_port(), tmp_path / "key", tmp_path / "cluster"
    home.mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    path = f"{os.path.dirname(sys.executable)}:/usr/bin:/bin"
    (tmp_path / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {key}
        AuthorizedKeysFile {key}.pub
        AuthenticationMethods publickey
        StrictModes no
        PidFile none
        ForceCommand cd {home} && PATH={path} exec sh -c "exec $SSH_ORIGINAL_COMMAND"
    """)
    (tmp_path / "known_hosts").write_text(f"* {key.with_suffix('.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(f"""
        Host cluster
        HostName 127.0.0.1
        Port {port}
        IdentityFile {key}
        IdentitiesOnly yes
        UserKnownHostsFile {tmp_path}/known_hosts
        BatchMode yes
    """)
    with ended(subprocess.Popen([SSHD, "-D", "-e", "-f", tmp_path / "sshd_config"])):
        wait_for_port(port)
        yield ["ssh", "-F", str(tmp_path / "ssh_config")]


@contextlib.contextmanager
def ended(process):
    with process:
        try:
            yield process
        finally:
            process.terminate()


def test_a_laptop_follows_a_kill_and_a_resume_and_ctrl_c_stops_both_ends(ssh, tmp_path):
    job, near, far = tmp_path / "cluster" / "experiments" / "job", free_port(), free_port()
    line = recipe("A job on a cluster", "sh")[0].replace("6006", str(near), 1)
    words = ssh + shlex.split(line.replace("6006 ", f"{far} "))[1:]
    assert in_child(
        lambda: train(job, 20, chainer_tb.TensorboardReport(), at(9, sigkill), snapshot=4)
    )
    keyboard, terminal = pty.openpty()
    with ended(subprocess.Popen(words, stdin=terminal, stdout=subprocess.PIPE)) as client:
        links = (re.search(rb"http://\S+", line) for line in client.stdout)
        # Both ends are on this machine, so they cannot have the same port as in the recipe.
        url = next(filter(None, links))[0].decode().replace(f":{far}/", f":{near}/")
        eventually(lambda: Board(url).scalars("job"), scalars(job / "tb"))
        with browser_for(url) as open_page:
            banner = open_page("").locator("#chainer-tb-banner:visible span")
            shows(banner.all_text_contents, ["job: killed after step 9"])
            train(job, 6, resume=4)
            shows(banner.all_text_contents, [])
        eventually(lambda: Board(url).scalars("job"), scalars(job / "tb"))
        assert processes_naming(job.parent)
        os.write(keyboard, b"\x03")
        client.wait(30)
    os.close(keyboard)
    os.close(terminal)
    eventually(lambda: processes_naming(job.parent), [])


@pytest.mark.skipif(not shutil.which("rsync"), reason="needs rsync")
def test_a_copy_by_rsync_holds_the_run_after_a_resume(ssh, tmp_path):
    job = tmp_path / "cluster" / "experiments" / "job"
    copy = recipe("A job on a cluster", "sh")[1].split(";")[0].split()[1:]
    for stop, resume in ((9, None), (6, 4)):
        train(job, stop, snapshot=4, resume=resume)
        environment = {**os.environ, "RSYNC_RSH": " ".join(ssh)}
        subprocess.run(copy, cwd=tmp_path, env=environment, check=True)
        assert scalars(tmp_path / "experiments" / "job" / "tb") == scalars(job / "tb")
