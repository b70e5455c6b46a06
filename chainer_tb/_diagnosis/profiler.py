"""Runs the stopwatch, and the tracing of a few updates, inside a trainer."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any, Callable, Sized

from chainer.training import Trainer

from .._compat import internals
from .._compat.arrays import wait_for_gpu
from .._compat.taps import Taps
from .._tfevents.points import GRAPH_KEY
from .._tracing.hook import Hook
from .._tracing.links import LinkPaths
from .._trainer import reporting
from .._trainer.loop import Listener, Loop
from .._values.timings import Timings
from .._warnings import WarnOnce
from .function_times import FunctionTimes
from .profile_page import ProfilePage
from .stopwatch import DATA, UPDATE, Stopwatch

_PAGE, _TIMINGS = "profile/links", "profile/functions"
_WARM_UP, _TRACED = 2, 3


class Profiler(Listener):
    """Hears last of a start and first of an end, so all between is the update and the triggers."""

    priority = math.inf

    def __init__(self, trainer: Trainer, report: str, links: bool) -> None:
        self.loop = Loop.join(trainer, self)
        self.is_running = True
        self._report = report
        self._links = links
        self._outer = _Outermost(self._switch, report)
        self._undo: list[Callable[[], None]] = []
        self._times: FunctionTimes | None = None
        self._hook: Hook | None = None
        self._updates = 0
        self._traced_seconds = self._traced_from = 0.0

    def load(self, saved: dict[str, Any]) -> None:
        self._watch = Stopwatch(saved)
        self._page = ProfilePage(**saved["page"]) if saved.get("page") else None

    def to_json(self) -> dict[str, Any]:
        return {**self._watch.to_json(), "page": self._page and dataclasses.asdict(self._page)}

    def begin(self) -> None:
        trainer = self.loop.trainer
        if not self._undo:  # Only now is every `initialize` done, and sure to get its `finalize`.
            self._wrap(trainer)
        if self._links and self._updates == 0 and reporting.is_wanted(trainer, _PAGE):
            self._times, self._page = FunctionTimes(LinkPaths.of_trainer(trainer)), None
        self._switch(UPDATE)
        self._watch.counts["iterations"] += 1
        if self._times is not None and self._updates >= _WARM_UP:
            if not self._times.updates:
                self._watch.total.clear()
            self._traced_from = self._watch.total[UPDATE]
            self._times.start_update()
            self._hook = Hook(self._times, self.loop.is_updating)
            self._hook.start()

    def end(self) -> None:
        self._switch(self._report)
        if self.loop.has_updated:
            self._updates += 1
        elif self.loop.trainer.updater.iteration == 0:  # The round before training.
            self._watch = Stopwatch({})

    def stop(self, error: BaseException | None) -> None:
        self.is_running = False
        if self._hook is not None:
            self._hook.stop()
        while self._undo:
            self._undo.pop()()
        self._watch.switch(self._watch.owner)
        self._conclude()
        self._write_page()

    def close_window(self) -> None:
        if reporting.is_wanted(self.loop.trainer):
            reporting.deliver(self.loop.trainer, self._watch.close_window())
            self._write_page()

    def _wrap(self, trainer: Trainer) -> None:
        Loop.join(trainer, self._outer)
        taps = Taps(trainer, self._fetch)
        internals.before_triggers(trainer, self, lambda name: self._switch(f"extensions/{name}"))
        unwrap = functools.partial(internals.restore_triggers, trainer, self)
        self._undo += [lambda: self.loop.leave(self._outer), taps.remove, unwrap]

    def _switch(self, owner: str) -> None:
        hook, times = self._hook, self._times
        if hook is None or times is None or owner in (DATA, UPDATE):
            self._watch.switch(owner)
            return
        # A traced update has just ended.
        hook.stop()
        wait_for_gpu()
        self._watch.switch(owner)
        self._hook = None
        self._traced_seconds += self._watch.total[UPDATE] - self._traced_from
        times.updates += 1
        if hook.error is not None:
            self._times = None
            WarnOnce()("trace", f"ProfileReport cannot trace the links: {hook.error!r}.")
        elif times.updates == _TRACED:
            self._conclude()

    def _fetch(self, place: int, fetch: Callable[[], Any]) -> Any:
        if self._watch.owner != UPDATE:
            return fetch()
        self._watch.switch(DATA)
        try:
            batch = fetch()
        finally:
            self._watch.switch(UPDATE)
        if place == 0 and isinstance(batch, Sized):
            self._watch.counts["examples"] += len(batch)
        return batch

    def _conclude(self) -> None:
        times, self._times = self._times, None
        seconds = 0.0 if times is None else self._traced_seconds - times.overhead
        if times is not None and times.updates and seconds > 0:
            self._watch.total[UPDATE] -= times.overhead
            self._page = ProfilePage(times.slowest(seconds), times.tables(seconds))
            self._timings = Timings(times.nodes())

    def _write_page(self) -> None:
        trainer = self.loop.trainer
        is_first = self._page is not None and self._page.named is None
        text = self._page and self._page.refresh(self._watch.total)
        if text is not None:
            reporting.deliver(trainer, {_PAGE: text})
            if is_first and not reporting.is_wanted(trainer, GRAPH_KEY):
                reporting.deliver(trainer, {_TIMINGS: self._timings})


class _Outermost(Listener):
    """Hears first of a start and last of an end. TensorboardReport works in between."""

    priority = -math.inf

    def __init__(self, switch: Callable[[str], None], report: str) -> None:
        self._switch = switch
        self._report = report

    def begin(self) -> None:
        self._switch(self._report)

    def end(self) -> None:
        self._switch(UPDATE)  # What the trainer does between iterations, such as its stop trigger.
