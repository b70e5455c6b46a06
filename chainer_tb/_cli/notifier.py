"""Decides when news is sent, and when a failed delivery is tried again."""

from __future__ import annotations

import os
import re
import time
from typing import Callable, Sequence

from .recipients import Alert, Recipient, recipients_of

#: Holds URLs, with spaces between them. They are used if `--notify` gives none.
URLS_VARIABLE = "CHAINER_TB_NOTIFY"
#: News waits until there was no more for the first of these seconds, but at most for the second.
_QUIET, _MAX_DELAY = 3, 30
_FIRST_RETRY, _MAX_RETRY = 5, 300
#: What a chat service would take for a mention or a link. A zero-width space after it stops that.
_MARKUP = re.compile(r"[@!#](?=[^\s>]*(?:>|\|))|@(?=everyone|here|channel|all\b)|<\s*\w+:")


class Notifier:
    """Raises ValueError for a wrong URL."""

    def __init__(self, urls: Sequence[str], warn: Callable[[str], None]) -> None:
        self._warn = warn
        source = "--notify" if urls else URLS_VARIABLE
        numbered = enumerate(urls or os.environ.get(URLS_VARIABLE, "").split(), 1)
        self._recipients = [
            each for n, url in numbered for each in recipients_of(url, f"{source} number {n}")
        ]
        #: For those whose last delivery failed: when to try again, and the wait after that.
        self._retries: dict[Recipient, tuple[float, int]] = {}
        self._first_at: float | None = None
        self._last_at = 0.0

    def add(self, text: str, is_trouble: bool) -> None:
        self._last_at = time.monotonic()
        self._first_at = self._first_at or self._last_at
        for each in self._recipients:
            each.lines.append(Alert(_MARKUP.sub("\\g<0>\u200b", text), is_trouble))

    def send(self, is_last_call: bool = False) -> None:
        """Sends what is due. What cannot be delivered waits for a later call."""
        now = time.monotonic()
        is_burst = now - self._last_at < _QUIET and now - (self._first_at or now) < _MAX_DELAY
        if is_burst and not is_last_call:
            return
        self._first_at = None
        for each in self._recipients:
            retry_at, wait = self._retries.get(each, (now, _FIRST_RETRY))
            if now < retry_at and not is_last_call:
                continue
            reason = each.send()
            self._retries.pop(each, None)
            if reason:
                plan = "It is lost" if is_last_call else f"It is tried again in {wait} s"
                self._warn(f"A message to {each.name} was not delivered: {reason}. {plan}.")
                self._retries[each] = now + wait, min(2 * wait, _MAX_RETRY)
