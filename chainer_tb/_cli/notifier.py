"""Sends lines of news through Apprise. A URL holds a secret, so no message ever shows one."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import time
from typing import Callable, Sequence

from .._base.extras import import_extra

#: Holds URLs, with spaces between them. They are used if `--notify` gives none.
URLS_VARIABLE = "CHAINER_TB_NOTIFY"
#: News waits until there was no more for the first of these seconds, but at most for the second.
_QUIET, _MAX_DELAY = 3, 30
_FIRST_RETRY, _MAX_RETRY = 5, 300
#: What a chat service would take for a mention or a link. A zero-width space after it stops that.
_MARKUP = re.compile(r"[@!#](?=[^\s>]*(?:>|\|))|@(?=everyone|here|channel|all\b)|<\s*\w+:")


class _Recipient:
    def __init__(self, url: str, name: str) -> None:
        self.name = name
        self.lines: list[str] = []
        self.retry_at, self.wait = 0.0, _FIRST_RETRY
        self._client = import_extra("apprise").Apprise()
        logging.getLogger("apprise").disabled = True  # It logs URLs.
        is_valid = False
        with contextlib.suppress(Exception):
            is_valid = self._client.add(url)
        if not is_valid:
            raise ValueError(
                f"{self.name} is not a URL that Apprise can use. It looks like "
                "slack://TOKEN_A/TOKEN_B/TOKEN_C or mailto://user:password@example.com."
            )

    def send(self) -> bool:
        """Sends the lines as one message, with as many as the service takes."""
        room = min(service.body_maxlen for service in self._client)
        lines = self.lines[:]
        while len(lines) > 1 and len("\n".join(lines)) > room - 50:
            lines.pop()
        left_out = len(self.lines) - len(lines)
        body = "\n".join(lines) + (f"\nand {left_out} more" if left_out else "")
        with contextlib.suppress(Exception):
            if self._client.notify(body[:room], "chainer-tb", body_format="text"):
                self.lines, self.wait = [], _FIRST_RETRY
        return not self.lines


class Notifier:
    """Raises ValueError for a wrong URL."""

    def __init__(self, urls: Sequence[str], warn: Callable[[str], None]) -> None:
        self._warn = warn
        source = "--notify" if urls else URLS_VARIABLE
        numbered = enumerate(urls or os.environ.get(URLS_VARIABLE, "").split(), 1)
        self._recipients = [_Recipient(url, f"{source} number {n}") for n, url in numbered]
        self._first_at: float | None = None
        self._last_at = 0.0

    def add(self, line: str) -> None:
        self._last_at = time.monotonic()
        self._first_at = self._first_at or self._last_at
        for each in self._recipients:
            each.lines.append(_MARKUP.sub("\\g<0>\u200b", line))

    def send(self, is_last_call: bool = False) -> None:
        """Sends what is due. What cannot be delivered waits for a later call."""
        now = time.monotonic()
        is_burst = now - self._last_at < _QUIET and now - (self._first_at or now) < _MAX_DELAY
        if is_burst and not is_last_call:
            return
        self._first_at = None
        for each in self._recipients:
            if each.lines and (is_last_call or now >= each.retry_at) and not each.send():
                plan = "It is lost" if is_last_call else f"It is tried again in {each.wait} s"
                self._warn(f"A message to {each.name} was not delivered. {plan}.")
                each.retry_at, each.wait = now + each.wait, min(2 * each.wait, _MAX_RETRY)
