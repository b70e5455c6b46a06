"""A loop's graph, and the histograms and pictures that the command's flags ask for."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, Sequence

from ..._record.tfevents.contents import GRAPH_KEY
from ..._record.values.graph import Graph
from ..tracing.links import LinkPaths
from ..tracing.tracer import trace_back
from ..unedited.period import has_doubled
from ..unedited.saved_images import PictureFiles
from .loop_models import LoopModel
from .loop_run import LoopRun

#: A model whose optimizer never updates must not keep us tracing.
MAX_TRACES = 6


class RunExtras:
    """Writes one run's graph, histograms and pictures. `settings` has the command's flags."""

    def __init__(self, run: LoopRun, settings: Mapping[str, Any], folders: Sequence[Path]) -> None:
        self._run, self._settings = run, settings
        self._graph, self._untraced = Graph(), {each.name for each in run.models}
        self._traces = 0
        #: It has nothing to do at an update.
        self.is_idle = False
        self._shown_at: dict[str, int] = {}
        self._pictures = PictureFiles(settings["images"], folders) if settings["images"] else None

    def needs_graph(self, model: LoopModel) -> bool:
        return model.name in self._untraced

    def before_update(self) -> None:
        """A picture that was saved since the last update has that step."""
        self._show_pictures(must_scan=False)

    def after_update(self, model: LoopModel, graphs: Sequence[Graph]) -> None:
        """The run gets the largest of the graphs that fed each model's first update."""
        if graphs or self.needs_graph(model):
            self._untraced.discard(model.name)
            self._graph, self._traces = max([self._graph, *graphs], key=len), self._traces + 1
            if not self._untraced or self._traces >= MAX_TRACES:
                self._write_graph()
        every, last = self._settings["every"], self._shown_at.get(model.name, 0)
        is_due = not last or has_doubled(model.step, last)
        if self._settings["histograms"] and (model.step % every == 0 if every else is_due):
            self._show_histograms(model)

    def before_file(self) -> None:
        self._show_pictures(must_scan=True)

    def end(self, has_failed: bool) -> None:
        self._write_graph()
        self._show_pictures(must_scan=True)
        if self._pictures is not None and not has_failed:
            self._pictures.warn_of_the_rest()
        # With several models, a gradient may by now hold the pass of another's loss.
        model, *others = self._run.models
        is_wanted = self._settings["histograms"] and not (self._settings["every"] or has_failed)
        if is_wanted and not others and model.run is self._run:
            self._show_histograms(model)

    def _write_graph(self) -> None:
        graph, self._graph, self._untraced = self._graph, Graph(), set()
        self.is_idle = not (self._settings["histograms"] or self._pictures)
        if len(graph) and not self._run.has(GRAPH_KEY):
            self._run.add_now(0, {GRAPH_KEY: graph})

    def _show_histograms(self, model: LoopModel) -> None:
        self._shown_at[model.name], link = model.step, model.link()
        if link is not None:
            self._run.add_now(model.step, {model.name: link})

    def _show_pictures(self, must_scan: bool) -> None:
        if self._pictures is not None:
            step = max(each.step for each in self._run.models)
            for tag, by_step in self._pictures.look(step, must_scan).items():
                for each, pictures in by_step.items():
                    self._run.add_now(each, {tag: pictures})


def graph_behind(roots: Sequence[Any], models: Sequence[LoopModel]) -> Graph:
    links = {each.name: each.link() for each in models if each.link() is not None}
    return trace_back(roots, LinkPaths(links)).graph
