"""Gives each Trainer or loop of a script a run of its own: `tb`, `tb-2` and so on.

A launch is one `chainer-tb run`, with all its child processes. The lock guards a run only while
it trains. So a launch also leaves a claim in `tb`, which keeps that run from being replaced for as
long as the launch lasts. We cannot see a process of another host or container, so its claim
counts until it is removed.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import re
import zlib
from pathlib import Path
from typing import Any, Callable, Iterator

from ..._base import processes as _processes
from ..._base.files import names_in, remove, token
from ..._base.names import RUN_FOLDER, run_folder, suffix_of
from ..._base.warnings import WarnOnce, say
from ..._record.dashboards.configuration import hparams_in
from ..._record.dashboards.hparams import RECORDED, plain_hparams
from ..._record.store.folder import RunFolder
from ..._record.store.history import History
from ..._record.store.lock import LOCK_NAME, BusyError, Lock
from ..._record.writers.shared_run import folders
from ..trainer.folder_choice import FolderChoice
from ..trainer.settings import PARAMETERS

_CLAIM = re.compile(r"\.chainer_tb\.launch\.([0-9]+)-([0-9]+)\.[0-9a-f]+(?:\.([0-9a-f]+))?")


class FirstFreeFolder(FolderChoice):
    """Chooses the folder when training begins, since a snapshot may be loaded until then.

    Args:
        launch: The id of the launch's first process, and the second in which that started.
    """

    def __init__(self, launch: tuple[int, int]) -> None:
        super().__init__(Path(RUN_FOLDER))
        self._launch = launch

    def needs_parameter_count(self, history: History, hparams: dict[str, Any]) -> bool:
        stored = hparams_in(self._out / RUN_FOLDER) or {}
        if isinstance(stored.get(RECORDED), dict):
            stored[RECORDED].pop(PARAMETERS, None)
        return not history and stored == plain_hparams(hparams)

    def take(
        self, history: History, hparams: dict[str, Any], open_run: Callable[[Path], None]
    ) -> bool:
        out = self._out
        try:
            for folder in self._choices(out, history, hparams):
                with contextlib.suppress(BusyError):
                    self._hold(folder, open_run)
                    break
        except OSError as error:  # Plain Python would have run the script.
            WarnOnce()("out", f"Training goes on, but no run is written in {out}: {error}")
            return False
        if folder.name != RUN_FOLDER:
            say(f"this training's run is {folder}")
        return True

    def _check(self, folder: Path) -> None:
        """Checks nothing, since `take` picks another folder if this one cannot be used."""

    def _choices(self, out: Path, history: History, hparams: dict[str, Any]) -> Iterator[Path]:
        suffixes = filter(None, map(suffix_of, names_in(out)))
        numbers = [int(each) for each in suffixes if re.fullmatch("[1-9][0-9]*", each)]
        first = out / RUN_FOLDER
        runs = [first, *(out / run_folder(number) for number in sorted(numbers))]
        own = next((each for each in runs if RunFolder(each).has_any(history)), None)
        if own == first:
            self._claim(first)
        if own is not None:
            yield own
        elif self._take_first(first, hparams, is_study=bool(numbers)):
            yield first
        for number in itertools.count(max(numbers, default=1) + 1):
            try:
                (out / run_folder(number)).mkdir()  # Of several processes, only one succeeds.
            except FileExistsError:
                continue
            yield out / run_folder(number)

    def _take_first(self, folder: Path, hparams: dict[str, Any], is_study: bool) -> bool:
        """Claims `tb`, unless it holds a run that should stay on the charts."""
        run = RunFolder(folder)
        is_same = hparams_in(folder) == plain_hparams(hparams)
        is_other_trial = run.own_ids() and (is_study or not is_same)
        is_taken = is_other_trial or folders.was_used(folder) or run.foreign_names()
        if is_taken or self._live_claims(folder):
            return False
        try:
            lock = Lock.take(folder / LOCK_NAME, folder)
        except BusyError:
            return False
        try:
            # Claiming before looking is safe even on a file system without locks.
            claim = self._claim(folder)
            is_ours = self._live_claims(folder) == [claim]
            if not is_ours:
                remove(claim)
            return is_ours
        finally:
            lock.release()

    def _claim(self, folder: Path) -> Path:
        for name in filter(_CLAIM.fullmatch, names_in(folder)):
            if not self._is_live(name):
                remove(folder / name)
        claim = folder / ".chainer_tb.launch.{}-{}.{}.{}".format(*self._launch, token(), _host())
        claim.touch()
        atexit.register(self._give_up, claim)
        return claim

    def _give_up(self, claim: Path) -> None:
        if os.getpid() == self._launch[0]:  # A child's claim has to outlast the child.
            remove(claim)

    def _live_claims(self, folder: Path) -> list[Path]:
        return [folder / name for name in names_in(folder) if self._is_live(name)]

    def _is_live(self, name: str) -> bool:
        """Whether `name` is a claim of this launch, or of another that still runs."""
        found = _CLAIM.fullmatch(name)
        if found is None:
            return False
        if found[3] not in (None, _host()):  # An earlier release named no host.
            return True
        process_id, started = launch = int(found[1]), int(found[2])
        try:
            return launch == self._launch or _processes.find_here(process_id, started) is not None
        except LookupError as error:
            return isinstance(error, _processes.HiddenError)


def _host() -> str:
    return f"{zlib.crc32(repr(_processes.this_process().get('host')).encode()):08x}"
