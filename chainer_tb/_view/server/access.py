"""The secret token in a board's URL, which keeps other users of the machine out."""

from __future__ import annotations

import contextlib
import hmac
import os
import sys
from pathlib import Path
from typing import Any, Callable, Iterable

Application = Callable[[Any, Any], Any]

_KEY_BYTES = 32
_REFUSAL = (
    b"This board needs its full link. That is in the terminal where it was started, or in the "
    b"`url` of what `launch` returned.\n"
)


def token_for(folders: Iterable[Path]) -> str:
    """It is the same for one user and these folders, and says nothing of other folders' tokens."""
    names = sorted({os.fsencode(os.path.realpath(folder)) for folder in folders})
    return hmac.new(_user_key(), b"\0".join(names), "sha256").hexdigest()[:32]


def behind(token: str, application: Application) -> Application:
    """Serves `application` under /TOKEN/, and nothing anywhere else."""

    def guarded(environ: dict[str, Any], start_response: Any) -> Any:
        given, slash, rest = environ["PATH_INFO"][1:].partition("/")
        if not hmac.compare_digest(given.encode(), token.encode()):
            headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(_REFUSAL)))]
            start_response("403 Forbidden", headers)
            return [_REFUSAL]
        if not slash:  # The page's own links are relative.
            start_response("302 Found", [("Location", f"{token}/"), ("Content-Length", "0")])
            return []

        def without_referrer(status: str, headers: list[Any], *more: Any) -> Any:
            return start_response(status, [*headers, ("Referrer-Policy", "no-referrer")], *more)

        inner = {**environ, "SCRIPT_NAME": f"/{token}", "PATH_INFO": f"/{rest}"}
        return application(inner, without_referrer)

    return guarded


def _user_key() -> bytes:
    """Where it cannot be kept from others, it is not kept, and each board gets a new token."""
    with contextlib.suppress(OSError, RuntimeError, KeyError):  # A user may have no home.
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        path = state / "chainer_tb" / "key"
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if path.exists() and not _is_private(path.stat()):
            path.unlink()
        with open(path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            found = os.fstat(file.fileno())
            if _is_private(found):
                if found.st_size < _KEY_BYTES:  # Of two that append at once, the first counts.
                    file.write(os.urandom(_KEY_BYTES))
                file.seek(0)
                key = file.read(_KEY_BYTES)
                if len(key) == _KEY_BYTES:
                    return key
    return os.urandom(_KEY_BYTES)


def _is_private(file: os.stat_result) -> bool:
    """Windows has no such modes, and keeps other users out of a home folder."""
    return sys.platform == "win32" or (file.st_uid == os.geteuid() and not file.st_mode & 0o077)
