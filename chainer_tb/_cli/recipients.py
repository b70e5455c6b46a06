"""Delivers lines through Apprise. A URL holds a secret, so no message ever shows one."""

from __future__ import annotations

import contextlib
import copy
import html
import http.client
import io
import logging
import re
from typing import Any, Iterator, NamedTuple

from .._base.extras import import_extra

_TITLE = "chainer-tb"
#: Apprise gives its reasons only in its log, among parts of the URL. So only these are repeated.
_HTTP_STATUS = re.compile(r"error=([345][0-9]{2})\b")
_SMTP_STATUS = re.compile(r"\(([45][0-9]{2}), b['\"]")
_NETWORK_ERROR = re.compile(
    "connection (refused|reset|aborted)|timed out|network is unreachable|no route to host|"
    "name or service not known|failure in name resolution|certificate verify failed",
    re.IGNORECASE,
)


class Alert(NamedTuple):
    text: str
    #: It comes first, and is never left out.
    is_trouble: bool


class Recipient:
    """One address, channel or chat, and the lines that it has yet to get."""

    def __init__(self, service: Any, name: str) -> None:
        self.name, self._service = name, service
        self.lines: list[Alert] = []

    def send(self) -> str:
        """Sends the lines in as few messages as will hold them. After a failure, returns why."""
        self.lines.sort(key=lambda line: not line.is_trouble)
        while self.lines:
            body, count = self._next_message()
            client, is_sent = import_extra("apprise").Apprise(self._service), False
            # Without a field for it, a title would take up a line of the body.
            title = _TITLE if self._service.title_maxlen > 0 else ""
            with _captured_log() as log, contextlib.suppress(Exception):
                is_sent = bool(client.notify(body, title, body_format="text"))
            if not is_sent:
                return _reason_in(log.getvalue())
            del self.lines[:count]
        return ""

    def _next_message(self) -> tuple[str, int]:
        """Its body, and the number of lines that it accounts for."""
        texts = [self.lines[0].text]
        while len(texts[0]) > 4 and not self._fits(texts):
            texts[0] = texts[0][: len(texts[0]) * 9 // 10 - 3] + "..."
        for line in self.lines[1:]:
            if not self._fits([*texts, line.text]):
                break
            texts.append(line.text)
        count, total = len(texts), len(self.lines)
        while 0 < count < total and not self.lines[count].is_trouble:
            folded = [*texts[:count], f"and {total - count} more"]
            if self._fits(folded):
                return "\n".join(folded), total
            count -= 1
        if not self.lines[0].is_trouble and len(texts) < total:  # There is no room for two lines.
            return f"{total} runs have ended without trouble", total
        return "\n".join(texts), len(texts)

    def _fits(self, texts: list[str]) -> bool:
        service, body = self._service, "\r\n".join(texts)
        # Apprise converts the text to the service's format, and some services escape it as well.
        resolve = getattr(service, "resolve_format", lambda _: service.notify_format)
        converted = import_extra("apprise.conversion").convert_between(
            "text", resolve("text"), body
        )
        length = max(len(converted), len(html.escape(body))) + 2 * len(_TITLE)
        most_lines = service.body_max_line_count or len(texts)
        return bool(length <= service.body_maxlen and len(texts) <= most_lines)


def recipients_of(url: str, name: str) -> list[Recipient]:
    """Apprise has one result for all of a URL's recipients, so each gets a service of its own.

    Raises:
        ValueError: The URL is wrong.
    """
    client, is_valid = import_extra("apprise").Apprise(), False
    with _captured_log(), contextlib.suppress(Exception):
        is_valid = client.add(url)
    if not is_valid:
        raise ValueError(
            f"{name} is not a URL that Apprise can use. It looks like "
            "slack://TOKEN_A/TOKEN_B/TOKEN_C or mailto://user:password@example.com."
        )
    services = [each for service in client for each in _one_for_each_target(service)]
    if len(services) == 1:
        return [Recipient(services[0], name)]
    return [Recipient(each, f"recipient {n} of {name}") for n, each in enumerate(services, 1)]


def _one_for_each_target(service: Any) -> Iterator[Any]:
    count = len(service) if hasattr(service, "__len__") else 1
    for attribute in "targets", "channels", "topics":
        targets = getattr(service, attribute, None)
        if isinstance(targets, list) and len(targets) == count > 1:  # This list has them all.
            for target in targets:
                single = copy.copy(service)
                setattr(single, attribute, [target])
                yield single
            return
    yield service


@contextlib.contextmanager
def _captured_log() -> Iterator[io.StringIO]:
    logger, text = logging.getLogger("apprise"), io.StringIO()
    logger.setLevel(logging.DEBUG)
    logger.propagate, logger.handlers = False, [logging.StreamHandler(text)]
    try:
        yield text
    finally:
        logger.handlers = [logging.NullHandler()]


def _reason_in(log: str) -> str:
    found = _HTTP_STATUS.search(log)
    if found:
        phrase = http.client.responses.get(int(found[1]), "")
        return f"the service answered {found[1]} {phrase}".strip()
    found = _SMTP_STATUS.search(log)
    if found:
        return f"the mail server answered {found[1]}"
    found = _NETWORK_ERROR.search(log)
    return found[0].lower() if found else "the reason is not known"
