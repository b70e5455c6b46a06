"""Gives each model of a script its run, and each update, evaluation and file its step."""

from __future__ import annotations

import collections
import re
import time
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import numpy as np

from ..._base import arrays
from ..._base.script_end import UNSEEN, Ending
from ..._record.dashboards.hparams import RECORDED_OF_LOOP, plain_hparams
from ..._record.values.graph import Graph
from ..trainer.settings import PARAMETERS, describe_optimizers, parameter_sizes
from ..unedited.at_start import start_view
from .additions import MAX_TRACES, RunExtras, graph_behind
from .attribution import Attribution, ResultGroup
from .call_sites import CallSite, current_site
from .checkpoints import File, LoadedFile
from .legend import Legend
from .loop_learning import LoopLearning
from .loop_models import MAIN, LoopModel, LoopModels
from .loop_run import LoopRun, StepMeans
from .means import Mean
from .out_folder import OutFolder, source_of
from .passes import Pass

#: Fetching values waits for the GPU, so it is done once in so many seconds.
_WAIT_ON_GPU = 1.0


class _Update(NamedTuple):
    model: LoopModel
    step: int
    time: float
    passes: list[Pass]
    rate: float | None
    optimizer: str
    #: The call of `update`. It is kept only if the loss is not known.
    site: CallSite | None


class LoopRuns:
    """The runs of one process.

    Attributes:
        last_ending: The ending to give the last run, if another one starts.
    """

    def __init__(self, settings: dict[str, Any], get_hparams: Callable[[], dict[str, Any]]) -> None:
        self.all: dict[LoopRun, RunExtras] = {}
        self.models, self.last_ending = LoopModels(), UNSEEN
        self.attribution = Attribution(self.models)
        self.learning = (
            LoopLearning(self.models, settings["ignore"]) if settings["learning"] else None
        )
        #: False if the script writes its own curves, and is followed only for `--learning`.
        self.is_writing = True
        self._settings, self._get_hparams = settings, get_hparams
        #: The graphs of the passes that may feed a model's first update.
        self._graphs: dict[Pass, Graph] = {}
        self._unwritten: list[_Update] = []
        self._write_at = 0.0

    def note_pass(self, roots: Sequence[Any], accumulates: bool) -> None:
        made, models = self.attribution.note_pass(roots, accumulates), self.models.all
        if len(models) == 1 and models[0].run is not None and self.all[models[0].run].is_idle:
            return
        for model in models if len(self._graphs) < MAX_TRACES else ():
            is_wanted = self.all[model.run].needs_graph(model) if model.run else model.optimizer()
            if is_wanted and not model.parameters.isdisjoint(made.reached):
                group = model.run.models if model.run else self.models.group_of(model, [made])
                self._graphs[made] = graph_behind(roots, group)
                return

    def before_update(self, model: LoopModel) -> None:
        if model.run is not None:
            self.all[model.run].before_update()

    def after_update(self, model: LoopModel, optimizer: Any) -> None:
        is_alone = len(self.models.all) == 1
        passes = self.attribution.passes.take(model, is_alone)
        run = model.run
        if run is None or model.is_waiting or model.loaded:
            run = self._run_for(model, passes)
        step = model.step = run.steps[model.name] = model.step + 1
        model.is_trained = True
        self.attribution.note_update(model)
        site = None if any(each.loss is not None for each in passes) else current_site()
        rate, kind = _rate_of(optimizer), type(optimizer).__name__
        self._unwritten.append(_Update(model, step, time.time(), passes, rate, kind, site))
        if time.monotonic() >= self._write_at:
            self._write(is_final=False)
        if self.all[run].is_idle and not self._graphs:
            return
        graphs = [self._graphs.pop(each) for each in passes if each in self._graphs]
        self.all[run].after_update(model, graphs)
        if self._graphs and not any(map(self.all[run].needs_graph, run.models)):
            self._graphs = {}

    def note_saved(self, file: Any, links: list[Any]) -> None:
        """A file from before the first update holds no training, and loading it is no resume."""
        owners = [model for link in _outermost(links) for model in self.models.inside(link)]
        owners = owners or [each for each in self.models.all if _is_copy(links[0], each.link())]
        model = next((each for each in owners if each.run and each.step), None)
        saved = model and File.of(file)
        if model and model.run and saved and saved.checksum:
            self._write(is_final=True)
            self.all[model.run].before_file()
            model.run.note_file(saved, model)

    def note_loaded(self, file: Any, links: list[Any]) -> None:
        """Nothing is taken off the charts unless an update follows. It may be only for a test."""
        self._write(is_final=True)
        outs = {*self._out_folder(self._get_hparams()), *(each.folder.parent for each in self.all)}
        loaded = LoadedFile.find(File.of(file), sorted(outs))
        loaded = loaded._replace(run=next((r for r in self.all if r.folder == loaded.folder), None))
        for link in _outermost(links):
            for model in self.models.inside(link) or [self.models.add(link)]:
                model.load(loaded)

    def note_early_failure(self, ending: Ending) -> None:
        """The script has failed between setting up an optimizer and its first update."""
        model = next((each for each in self.models.all if each.is_waiting), None)
        if model is not None and not (model.loaded and model.loaded.saved):
            source = source_of(call.file for call in model.site.calls)
            if self._settings["is_rank_zero"] and not re.search("Trainer|Writer|chainerrl", source):
                self._settings["view"] = False
                self._run_for(model, [])

    def end(self, run: LoopRun, ending: Ending, is_last: bool = False) -> None:
        self._write(is_final=is_last)
        if is_last and self.learning is not None:
            self.learning.end(has_failed=ending.error is not None)
        self.all[run].end(has_failed=ending.error is not None)
        run.end(ending, is_last)

    def _run_for(self, model: LoopModel, passes: Sequence[Pass]) -> LoopRun:
        if self._unwritten and len(self.models.all) > 1:  # Their models may get other names.
            self._write(is_final=False)
        group = self.models.group_of(model, passes)
        loads = [each.loaded for each in group if each.loaded]
        resumed = next((each for each in loads if each.saved), None)
        run = next((each.run for each in group if each.run), None)
        if run is None:
            run = self._new_run(group, resumed or next(iter(loads), None))
        elif resumed and resumed.saved["steps"] != run.steps:
            run.resume(resumed)
        for each in group if resumed is None else {*group, *run.models}:
            if resumed is not None:
                each.step = each.first_step = resumed.saved["steps"].get(each.name, each.step)
            each.run, each.loaded, each.is_waiting = run, None, False
        run.models = list({each.name: each for each in (*run.models, *group)}.values())
        if run not in self.all:
            self.all[run] = RunExtras(run, self._settings, [run.out.wanted, Path.cwd()])
        return run

    def _new_run(self, group: list[LoopModel], loaded: LoadedFile | None) -> LoopRun:
        for last in list(self.all)[-1:]:
            self.end(last, self.last_ending)
        hparams = self._get_hparams()
        out = self._out_folder(hparams)
        optimizers = {each.name: each.optimizer() for each in group if each.optimizer()}
        size = sum(filter(None, parameter_sizes(optimizers)))
        recorded = {**describe_optimizers(optimizers), PARAMETERS: size}
        if loaded is not None and not loaded.saved:  # So that other weights make another trial.
            recorded["loaded"] = loaded.file.checksum
        hparams = plain_hparams({**hparams, RECORDED_OF_LOOP: recorded})
        run = LoopRun(out, tuple(self._settings["launch"]), hparams, loaded, self.is_writing)
        aside = [] if out.wanted in run.folder.parents else [run.folder]
        start_view(self._settings, [out.wanted, *aside])
        return run

    def _out_folder(self, hparams: dict[str, Any]) -> OutFolder:
        sites = current_site(), *(each.site for each in self.models.all)
        return OutFolder.of(hparams, (call.file for site in sites for call in site.calls))

    def _write(self, is_final: bool) -> None:
        """Writes all that is known, in the order of the steps."""
        updates, self._unwritten = self._unwritten, []
        points: dict[LoopRun, dict[int, StepMeans]] = collections.defaultdict(dict)
        current = updates[-1].model.run if updates else None
        if is_final or current is None or current.may_move:
            # Earlier runs may have to move too, or to follow a file that was renamed.
            points.update((run, {}) for run in self.all)
        for each in updates:
            self.attribution.add_accuracies(each.model, each.step, each.passes)
            if each.model.run is not None:
                at_step = points[each.model.run].setdefault(each.step, StepMeans(each.time, {}))
                at_step.means.update(_means_of(each, each.model.run.legend))
        for group in self.attribution.take(is_final):
            model = group.model
            assert model is not None and model.run is not None
            tag, when = self._tag_of(group, model, model.run.legend), time.time()
            by_step = points[model.run]  # Even with no tag, its page may have changed.
            if tag is not None:
                by_step.setdefault(group.step, StepMeans(when, {})).means[tag] = group.mean
        is_on_gpu = False
        for run, by_step in points.items():
            is_on_gpu |= run.write(by_step)
        if is_on_gpu:
            self._write_at = time.monotonic() + _WAIT_ON_GPU

    def _tag_of(self, group: ResultGroup, model: LoopModel, legend: Legend) -> str | None:
        if group.doubt:
            legend.leave_out(group.site, group.doubt)
            return None
        if group.is_training:
            return legend.accuracy(model.prefix, model.name, group.site)
        if self.learning is not None:
            self.learning.note_evaluation(group)
        return legend.evaluation(model.name, group.site, group.partner)


def _rate_of(optimizer: Any) -> float | None:
    """Adam's `lr` is its `alpha_t`, but warns that it is deprecated."""
    name = "alpha_t" if hasattr(type(optimizer), "alpha_t") else "lr"
    try:
        rate: Any = getattr(optimizer, name, None)
    except RuntimeError:  # A subclass of Adam has put off its first step.
        return None
    is_array = type(rate) is np.ndarray and not rate.ndim
    return float(rate) if isinstance(rate, (int, float, np.number)) or is_array else None


def _means_of(update: _Update, legend: Legend) -> dict[str, Mean]:
    model, rate, means = update.model, update.rate, {}
    known = [each for each in update.passes if each.loss is not None]
    if update.site is None:
        meaning = "The loss whose backward pass fed the update, or the mean of several."
        tag = legend.describe(f"{model.prefix}/loss", model.name, known[0].site, meaning)
        means[tag] = Mean(*(each.loss for each in known))
    else:
        reason = "No backward pass from one number fed this update, so its loss is not known."
        legend.leave_out(update.site, reason)
    if rate is not None:
        tag = "lr" if model.name == MAIN else f"{model.name}/lr"
        meaning = f"The attribute lr of the optimizer, which is {update.optimizer}."
        means[legend.describe(tag, model.name, None, meaning)] = Mean(rate)
    return means


def _outermost(links: Sequence[Any]) -> Iterator[Any]:
    inside: set[int] = set()
    for link in links:
        if id(link) not in inside:
            inside.update(map(id, link.links()))
            yield link


def _is_copy(link: Any, other: Any) -> bool:
    """Scripts save ``copy.deepcopy(model).to_cpu()``, but also a copy from many steps ago."""
    ours, theirs = dict(link.namedparams(False)), dict(other.namedparams(False)) if other else {}
    pairs = ([arrays.to_host(arrays.array_of(e[name])) for e in (ours, theirs)] for name in ours)
    return ours.keys() == theirs.keys() and all(np.array_equal(*pair) for pair in pairs)
