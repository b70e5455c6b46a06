"""What `watch` sends, to servers of our own in the place of a chat service and a mail server."""

import contextlib
import html
import socketserver
import threading

from chainer_tb._cli.notifier import Notifier

import pytest

from tests.support.board import free_port
from tests.support.chat import SECRET, service


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    from apprise.plugins import NotifyBase

    monkeypatch.setattr(NotifyBase, "throttle", lambda *args, **kwargs: None)


def send(urls, *lines, tries=1):
    """Returns the warnings. A line that holds `failed` is trouble."""
    warnings = []
    notifier = Notifier(urls, warnings.append)
    for line in lines:
        notifier.add(line, "failed" in line)
    for _ in range(tries):
        notifier.send(is_last_call=True)
    assert SECRET not in "".join(warnings)
    return warnings


@contextlib.contextmanager
def mail_server():
    """It refuses the mailbox `bad`. Yields its port, and the mailbox of each mail that arrives."""
    delivered = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                verb = line[:4].upper()
                if verb == b"RCPT":
                    mailbox = line.decode().partition("<")[2].partition("@")[0]
                elif verb == b"DATA":
                    self.wfile.write(b"354 go on\r\n")
                    list(iter(self.rfile.readline, b".\r\n"))
                    delivered.append(mailbox)
                is_refused = verb == b"RCPT" and mailbox == "bad"
                self.wfile.write(b"550 unknown\r\n" if is_refused else b"250 ok\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1], delivered
        finally:
            server.shutdown()


def test_a_bad_url_in_a_list_repeats_nothing_to_the_other_and_gives_its_status():
    with service(refusals=2, status=401) as (bad, late), service() as (good, prompt):
        warnings = send([f"{bad},{good}"], "a: finished", tries=3)
    assert late == prompt == ["a: finished"]
    assert warnings == 2 * [
        "A message to recipient 1 of --notify number 1 was not delivered: the service answered "
        "401 Unauthorized. It is lost."
    ]


def test_a_bad_address_in_a_url_repeats_nothing_to_the_others():
    with mail_server() as (port, delivered):
        to = ",".join(f"{name}@example.com" for name in ("a", "bad", "c"))
        url = f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from={SECRET}@example.com&to={to}"
        warnings = send([url], "a: finished", tries=3)
    assert delivered == ["a", "c"] and len(warnings) == 3
    assert all("recipient 2 of" in each and "answered 550" in each for each in warnings)


def test_a_closed_port_is_named_as_the_reason():
    (warning,) = send([f"json://127.0.0.1:{free_port()}/{SECRET}"], "a: finished")
    assert "not delivered: connection refused." in warning


@pytest.mark.parametrize("kind", ["text", "html", "markdown"])
@pytest.mark.parametrize(("length", "lines"), [(160, 0), (2000, 0), (2000, 2), (2000, 1)])
def test_trouble_comes_first_and_whole_within_the_limits(monkeypatch, kind, length, lines):
    from apprise.plugins.custom_json import NotifyJSON

    monkeypatch.setattr(NotifyJSON, "body_maxlen", length)
    monkeypatch.setattr(NotifyJSON, "body_max_line_count", lines)
    failures = [f"bad{n}: failed: {'<&>_' * n}" for n in range(0, 200, 10)]
    with service() as (url, messages):
        assert not send([f"{url}?format={kind}"], *["good: finished"] * 300, *failures)
    assert max(map(len, messages)) <= length
    texts = [html.unescape(each.replace("<br/>", "\n")).replace("\\", "") for each in messages]
    sent = [[line for line in text.replace("\xa0", " ").splitlines() if line] for text in texts]
    assert max(map(len, sent)) <= (lines or length)
    *told, last = [line for message in sent for line in message]
    assert [line.split(":")[0] for line in told[:20]] == [each.split(":")[0] for each in failures]
    assert set(told[20:]) <= {"good: finished"}
    assert last in (f"and {320 - len(told)} more", "300 runs have ended without trouble")
