"""One run of a script's loop, written through a `Writer`."""

from __future__ import annotations

import functools
import itertools
import math
import os
import shutil
import time
from pathlib import Path
from typing import Any, Mapping, NamedTuple

from ..._base.files import numbered
from ..._base.names import RUN_FOLDER, SOURCES_PAGE
from ..._base.script_end import UNSEEN, Ending
from ..._base.warnings import say
from ..._record import snapshot_list
from ..._record.dashboards.configuration import hparams_in
from ..._record.dashboards.hparams import RECORDED_OF_LOOP
from ..._record.open_run import check_folder, is_unused
from ..._record.state import RunState
from ..._record.writers.shared_run import folders
from ..._record.writers.writer import Writer
from ..unedited.run_names import FirstFreeFolder
from .checkpoints import File, LoadedFile, SavedFile
from .legend import Legend
from .loop_models import LoopModel
from .means import Mean
from .out_folder import OutFolder


class StepMeans(NamedTuple):
    """The values of one step, by tag."""

    time: float
    means: dict[str, Mean]


class _LoopWriter(Writer):
    """A Writer that can be restored without a snapshot, and closed with a given ending."""

    def open(self, state: RunState | None, steps: Mapping[str, int]) -> None:
        """Of each key in `steps`, the points after that step are set aside too."""
        self._share.recorder.restore(state)
        self._share.recorder.open(must=False)
        for key, step in steps.items():
            self._share.purge(step + 1, [key])

    def write_at(self, values: Mapping[str, Any], step: int, when: float) -> None:
        self._share.write(values, step, when)

    def has(self, key: str) -> bool:
        return self._share.recorder.has(key)

    def state(self) -> RunState | None:
        return self._share.checkpoint()

    def end(self, ending: Ending) -> None:
        self._close(ending)


class LoopRun:
    """Chooses its folder as a Trainer's run does. It resumes from `loaded`, if we know that file.

    Attributes:
        is_new: Its folder held no run before.
        steps: The last step of each model, by the model's name.
    """

    def __init__(
        self,
        out: OutFolder,
        launch: tuple[int, int],
        hparams: dict[str, Any],
        loaded: LoadedFile | None,
        is_wanted: bool,
    ) -> None:
        self.models: list[LoopModel] = []
        self.legend, self.began_at = Legend({}), time.monotonic()
        self.steps: dict[str, int] = {}
        self._hparams = hparams
        self._checkpoints: list[SavedFile] = []
        self._last_steps: dict[str, int] = {}
        earlier = loaded and loaded.folder
        recorded = (hparams_in(earlier) or {}).get(RECORDED_OF_LOOP) if earlier else None
        hparams.update({RECORDED_OF_LOOP: recorded} if recorded else {})
        choice = FirstFreeFolder(launch)
        self.out = out._replace(for_now=earlier.parent) if earlier else out
        choice.prepare(self.out.for_now, enabled=True)
        history = _place_of(loaded).history
        open_run = functools.partial(self._open, loaded=loaded)
        self.is_enabled = is_wanted and choice.take(history, hparams, open_run)
        choice.release()
        if not self.is_enabled:
            self.folder = out.for_now / RUN_FOLDER
            self.disable()
        elif self.folder.parent != out.wanted:
            say(f"the run is in {self.folder} for as long as there is no folder {out.wanted}")

    @property
    def may_move(self) -> bool:
        """Whether it is still outside the script's output folder."""
        return self.out.for_now != self.out.wanted

    def resume(self, loaded: LoadedFile) -> None:
        """Goes back to the moment at which that file was saved."""
        steps, self.legend = loaded.saved["steps"], Legend(loaded.saved["curves"])
        limits = {tag: steps.get(each.model, 0) for tag, each in self.legend.curves.items()}
        self._writer.open(_place_of(loaded), limits)
        self._checkpoints, self._last_steps, self.steps = [], {}, dict(steps)

    def has(self, key: str) -> bool:
        return self._writer.has(key)

    def add_now(self, step: int, values: dict[str, Any]) -> None:
        """Writes values that cannot wait, since the next update changes them, such as weights."""
        if step > max(self._last_steps.get(key, -1) for key in values):
            self._last_steps.update(dict.fromkeys(values, step))
            self._writer.write(values, step)

    def write(self, points: dict[int, StepMeans]) -> bool:
        """A tag that already has a later step is left out. Returns whether any was on a GPU."""
        steps, last = sorted(points), self._last_steps
        means = [mean for step in steps for mean in points[step].means.values()]
        numbers = iter(Mean.of_each(means))
        for step in steps:
            values = {tag: next(numbers) for tag in points[step].means}
            values = {tag: value for tag, value in values.items() if step > last.get(tag, -1)}
            last.update(dict.fromkeys(values, step))
            if values:
                self._writer.write_at(values, step, points[step].time)
        page = self.legend.changed_page() if self.legend.curves else None
        if page is not None:
            step = max([last.get(SOURCES_PAGE, 0) + 1, *self.steps.values()])
            self.add_now(step, {SOURCES_PAGE: page})
        if self._checkpoints:
            self._renew_checkpoints(min(steps, default=math.inf))
        if self.may_move:
            self._move(self.out.wanted.is_dir())
        return any(each.on_gpus for each in means)

    def note_file(self, file: File, model: LoopModel) -> None:
        made = SavedFile(file, model.step, {each.name: each.step for each in self.models})
        others = (each for each in self._checkpoints if each.file.path != file.path)
        self._checkpoints = [*others, made]
        made.note(self.folder, self._writer.state(), self.legend.curves)

    def end(self, ending: Ending, is_last: bool = False) -> None:
        """Closes the run until it is written to again. If it `is_last`, the script is over."""
        if is_last and ending.is_seen and ending.error is None:
            self._move(self.out.wanted.is_dir() or not os.path.lexists(self.out.wanted))
        if not is_last:
            self._writer.end(ending)

    def disable(self) -> None:
        self.is_enabled = self.is_new = False
        self._writer = _LoopWriter(self.folder, enabled=False)

    def withdraw(self) -> None:
        """Removes a run that this process has made."""
        self._writer.end(UNSEEN)
        shutil.rmtree(self.folder, ignore_errors=True)
        folders.forget(self.folder)

    def _open(self, folder: Path, loaded: LoadedFile | None) -> None:
        check_folder(folder, "output folder")
        self.folder, self.is_new = folder, is_unused(folder)
        self._writer = _LoopWriter(folder, hparams=self._hparams)
        if loaded and loaded.saved:
            self.resume(loaded)
        else:
            self._writer.open(RunState(), {})

    def _renew_checkpoints(self, lowest_step: float) -> None:
        """What is evaluated after a file was saved still belongs to its step."""
        for each in self._checkpoints:
            if each.follow_rename() or lowest_step <= each.step:
                each.note(self.folder, self._writer.state(), self.legend.curves)
        since = sum(self.steps.values()) - 2 * len(self.steps)
        self._checkpoints = [
            each for each in self._checkpoints if sum(each.steps.values()) >= since
        ]

    def _move(self, is_safe: bool) -> None:
        old, wanted = self.folder, self.out.wanted
        if not (is_safe and self.is_enabled) or old.parent == wanted:
            return
        new = next(itertools.filterfalse(os.path.lexists, numbered(str(wanted / RUN_FOLDER))))
        state = self._writer.state()
        self._writer.end(UNSEEN)
        try:
            wanted.mkdir(parents=True, exist_ok=True)
            shutil.move(str(old), new)
            self.folder, self.out = new, OutFolder(wanted, wanted)
            snapshot_list.rebase(old, new)
            say(f"the run has moved to {new}")
        except OSError:
            self.out = OutFolder(old.parent, old.parent)
        self._writer = _LoopWriter(self.folder, hparams=self._hparams)
        self._writer.open(state, {})


def _place_of(loaded: LoadedFile | None) -> RunState:
    return RunState.from_json(loaded.saved.get("place", {}) if loaded else {})
