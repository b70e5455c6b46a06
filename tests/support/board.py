"""A real TensorBoard on loopback."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request

import numpy as np

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(get, expected=..., seconds=60):
    """Polls until `get()` equals `expected`, or is true if none is given."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            found = get()
        except (OSError, http.client.HTTPException, LookupError) as error:  # It may be restarting.
            found = None if time.monotonic() < deadline else error
        done = (
            bool(found) and not isinstance(found, Exception)
            if expected is ...
            else found == expected
        )
        if done:
            return found
        if time.monotonic() > deadline + 0.2:
            assert found == expected
        time.sleep(0.1)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(port):
    eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)


class Board:
    def __init__(self, url):
        self.url = url

    def raw(self, route, body=None, **query):
        url = f"{self.url}data/{route}?{urllib.parse.urlencode(query)}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url, data, {"Content-Type": "text/plain"})
        with _direct.open(request, timeout=60) as response:
            return response.read()

    def get(self, route, body=None, **query):
        return json.loads(self.raw(route, body, **query))

    def scalars(self, run="tb"):
        curves = {
            tag: self.get("plugin/scalars/scalars", run=run, tag=tag)
            for tag in self.get("plugin/scalars/tags")[run]
        }
        return {
            tag: [(step, float(np.float32(value))) for _, step, value in points]
            for tag, points in curves.items()
            if points
        }

    def pins(self):
        return self.get("plugin/runs/summary")["pins"]

    def hparams(self, **more):
        """The rows of the HParams table, by run."""
        statuses = ["STATUS_UNKNOWN", "STATUS_SUCCESS", "STATUS_FAILURE", "STATUS_RUNNING"]
        request = {"experimentName": "", "allowedStatuses": statuses, "sliceSize": 100, **more}
        groups = self.get("plugin/hparams/session_groups", request).get("sessionGroups", [])
        return {group["name"]: group for group in groups}


def get(url):
    """The status and the body, also of a refusal."""
    try:
        with _direct.open(url, timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


@contextlib.contextmanager
def serve(logdir, loader="rust"):
    flags = (
        f"--host 127.0.0.1 --port 0 --reload_interval 1 --load_fast {str(loader == 'rust').lower()}"
    )
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", str(logdir), *flags.split()]
    with tempfile.NamedTemporaryFile("w+") as output, open(output.name) as reader:
        process = subprocess.Popen(command, stdout=output, stderr=output)

        def url():
            reader.seek(0)
            said = reader.read()
            assert process.poll() is None, said
            return re.search(r"at (http://127\.0\.0\.1:\d+/)", said)

        try:
            yield Board(eventually(url)[1])
        finally:
            process.terminate()
            process.wait()
