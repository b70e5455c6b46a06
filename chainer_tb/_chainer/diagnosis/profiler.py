"""Runs the stopwatch, and the tracing of a few updates, inside a trainer."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import Any, Callable, NamedTuple

import psutil
from chainer.training import Trainer

from ..._base.names import PROFILE_PAGE
from ..._base.warnings import WarnOnce, say
from ..._record.tfevents.contents import GRAPH_KEY
from ..._record.values.graph import Timings
from ..._record.values.text import Text, escape
from ..compat import gpus, internals
from ..compat.taps import Taps
from ..tracing.hook import Hook
from ..tracing.links import LinkPaths
from ..trainer import reporting
from ..trainer.loop import Listener, Loop
from .function_times import FunctionTimes, Trace
from .stopwatch import FORWARD, OPEN, PARTS, REST, Stopwatch
from .update_parts import UpdateParts
from .verdict import verdict_of

_TIMINGS = "profile/functions"
_WARM_UP, _TRACED = 2, 3
#: The page is written again when the bottleneck's share has moved this much, or at the end less.
_CHANGE, _LAST_CHANGE = 0.1, 0.02
#: A long run prints its verdict at the end of the first window after this many seconds.
_PRINT_AFTER = 300


class _Page(NamedTuple):
    """What a page said, and when."""

    iteration: int
    gist: str
    share: float

    def differs(self, last: _Page | None, change: float) -> bool:
        if last is None:
            return True
        is_news = self.gist != last.gist or abs(self.share - last.share) > change
        return is_news and self.iteration > last.iteration


class Profiler(Listener):
    """Hears last of a start and first of an end, so all between is the update and the triggers."""

    priority = math.inf

    def __init__(self, trainer: Trainer, report: str, links: bool) -> None:
        self.loop = Loop.join(trainer, self)
        self.is_running = True
        self._report = report
        self._links = links
        self._outer = _Outermost(self._switch, report, lambda: self._watch)
        self._parts: UpdateParts | None = None
        self._times: FunctionTimes | None = None
        self._tracing: tuple[Hook, Taps, dict[str, float]] | None = None
        self._has_closed_window = self._has_printed = False

    def load(self, saved: dict[str, Any]) -> None:
        self._end_traced_update()
        self._watch, self._saved, self._updates = Stopwatch(saved), saved, 0
        self._trace = Trace(**saved["trace"]) if saved.get("trace") else None
        self._times = None
        self._shown = _Page(*saved["shown"]) if saved.get("shown") else None
        if self._parts is not None:
            self._parts.watch = self._watch

    def to_json(self) -> dict[str, Any]:
        trace = self._trace and self._trace._asdict()
        return {**self._watch.to_json(), "trace": trace, "shown": self._shown}

    def begin(self) -> None:
        trainer, watch = self.loop.trainer, self._watch
        if self._parts is None:  # Only now is every `initialize` done, and sure of its `finalize`.
            self._parts = UpdateParts(trainer, watch)
            Loop.join(trainer, self._outer)
            for name in internals.extensions_of(trainer):
                internals.watch_trigger(trainer, name, self, partial(self._take_turn, name))
        if self._updates == _WARM_UP:
            watch.switch(watch.owner)
            watch.reset_total(self._saved)  # The first updates allocate and compile.
            if self._links and self._trace is None and reporting.is_wanted(trainer):
                self._times = FunctionTimes(LinkPaths.of_trainer(trainer), gpus.of_trainer(trainer))
        if self._times is not None:
            self._begin_traced_update(self._times, self._parts)
        watch.switch(OPEN)
        watch.counts["iterations"] += 1
        watch.iterations += 1

    def end(self) -> None:
        self._switch(self._report)
        if self.loop.has_updated:
            self._updates += 1
        elif self.loop.trainer.updater.iteration == 0:  # The round before training.
            self.load({})
        if self._has_closed_window:  # Only now have all of the window's extensions run.
            self._has_closed_window = False
            self._tell(is_last=False)

    def stop(self, error: BaseException | None) -> None:
        self.is_running = False
        try:
            self._switch(self._report)
        finally:
            if self._parts is not None:
                self._parts.taps.remove()
                self.loop.leave(self._outer)
                internals.restore_triggers(self.loop.trainer, self)
        self._conclude()
        self._tell(is_last=True)

    def close_window(self) -> None:
        trainer = self.loop.trainer
        if reporting.is_wanted(trainer):
            values, self._has_closed_window = self._watch.close_window(), True
            pool = gpus.pool_bytes(gpus.of_trainer(trainer))
            sizes = {"resident": psutil.Process().memory_info().rss, **pool} if values else {}
            values.update((f"profile/memory/{name}_mb", size / 1e6) for name, size in sizes.items())
            reporting.deliver(trainer, values)

    def _take_turn(self, name: str, trigger: Callable[[Trainer], Any], trainer: Trainer) -> Any:
        owner = f"extensions/{name}"
        self._switch(owner)
        began, is_due = time.perf_counter(), trigger(trainer)
        self._watch.triggers[owner] += time.perf_counter() - began
        self._watch.calls[owner] += bool(is_due)
        return is_due

    def _switch(self, owner: str) -> None:
        watch = self._watch
        if watch.owner is not OPEN:
            watch.switch(owner)
            return
        if self._times is not None:
            gpus.wait_for(self._times.devices)
        watch.switch(owner)
        watch.settle(REST)
        if self._tracing is not None:
            watch.owner = self._report  # Summing up the trace is no other extension's time.
            self._end_traced_update()
            watch.switch(owner)

    def _begin_traced_update(self, times: FunctionTimes, parts: UpdateParts) -> None:
        hook, taps = Hook(times, self.loop.is_updating), Taps(self.loop.trainer)
        self._tracing, parts.times = (hook, taps, dict(self._watch.total)), times
        times.start_update()
        taps.links(times.paths.links.values(), times.around_link)
        hook.start()

    def _end_traced_update(self) -> None:
        tracing, times, self._tracing = self._tracing, self._times, None
        if tracing is None or times is None or self._parts is None:
            return
        hook, taps, before = tracing
        hook.stop()
        taps.remove()
        total, self._parts.times = self._watch.total, None
        total[FORWARD] = max(before.get(FORWARD, 0.0), total[FORWARD] - times.overhead)
        obstacle = hook.obstacle(times.paths, has_functions=True)
        if obstacle:
            self._times = None
            WarnOnce()("trace", f"ProfileReport has no times by link: {obstacle}.")
        elif self.loop.has_updated:
            times.end_update({part: total[part] - before.get(part, 0.0) for part in PARTS})
            if times.updates == _TRACED:
                self._conclude()

    def _conclude(self) -> None:
        times, self._times, trainer = self._times, None, self.loop.trainer
        if times is not None and times.updates:
            self._trace = times.trace()
            has_graph = not reporting.is_wanted(trainer, GRAPH_KEY)
            if has_graph and reporting.is_wanted(trainer, _TIMINGS):
                reporting.deliver(trainer, {_TIMINGS: Timings(times.nodes())})

    def _tell(self, is_last: bool) -> None:
        trainer, watch = self.loop.trainer, self._watch
        seconds = sum(watch.total.values())
        is_known = self._updates > _WARM_UP and self._times is None and seconds > 0
        if not (is_known and reporting.is_wanted(trainer)):
            return
        owner, share, finding, advice = verdict_of(trainer, watch, self._trace)
        scope = f"Measured over {watch.iterations:,} iterations."
        if not self._has_printed and (is_last or seconds > _PRINT_AFTER):
            self._has_printed = True
            say(" ".join(filter(None, (finding, advice, scope))))
        page = _Page(trainer.updater.iteration, f"{owner}: {advice}", share)
        if self._links and page.differs(self._shown, _LAST_CHANGE if is_last else _CHANGE):
            self._shown = page
            text = f"<p><strong>{escape(finding)}</strong> {escape(advice)}</p>\n\n"
            text += f"<p>{scope}</p>\n\n{self._trace.tables if self._trace else ''}"
            reporting.deliver(trainer, {PROFILE_PAGE: Text(text, markdown=True)})


class _Outermost(Listener):
    """Hears first of a start and last of an end. TensorboardReport works in between."""

    priority = -math.inf

    def __init__(
        self, switch: Callable[[str], None], report: str, get_watch: Callable[[], Stopwatch]
    ) -> None:
        self._switch = switch
        self._report = report
        self._get_watch, self._ended = get_watch, math.inf

    def begin(self) -> None:
        self._get_watch().triggers[REST] += max(0.0, time.perf_counter() - self._ended)
        self._switch(self._report)

    def end(self) -> None:
        self._switch(REST)  # What the trainer does between iterations, such as its stop trigger.
        self._ended = time.perf_counter()
