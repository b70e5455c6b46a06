"""The models that a script trains or loads, and which of them share a run."""

from __future__ import annotations

import inspect
import sys
import weakref
from typing import TYPE_CHECKING, AbstractSet, Any, Callable, Iterable, Iterator, Sequence

import chainer

from ..tracing.hook import Notes
from .call_sites import CallSite, current_site, script_frames

if TYPE_CHECKING:
    from .checkpoints import LoadedFile
    from .loop_run import LoopRun
    from .passes import Pass

#: The name of a run's only model, as under a Trainer.
MAIN = "main"


class LoopModel:
    """A model. It holds the script's objects only by weak references.

    Attributes:
        step: How many updates its weights have had.
        first_step: Its step when it was made or last loaded.
        loaded: The file that it has loaded since its last update.
        is_waiting: An optimizer was set up on it, and which run that serves is not yet decided.
        passes: How many backward passes there had been at its last update.
    """

    run: LoopRun | None = None
    loaded: LoadedFile | None = None
    optimizer: Callable[[], Any] = staticmethod(lambda: None)
    name, is_waiting, is_trained = MAIN, False, False
    step = first_step = passes = 0

    def __init__(self, link: chainer.Link) -> None:
        self.link = weakref.ref(link)
        self.parameters: AbstractSet[int] = frozenset(map(id, link.params()))
        self.site: CallSite = current_site()

    @property
    def prefix(self) -> str:
        return "train" if self.name == MAIN else self.name

    def load(self, loaded: LoadedFile) -> None:
        self.loaded, self.run = loaded, loaded.run
        self.step = self.first_step = loaded.step_of(self.name)


class LoopModels:
    """The script's models that are still alive."""

    def __init__(self) -> None:
        self._of_parameter, self._of_optimizer = Notes(), Notes()
        self.all: list[LoopModel] = []

    def of_parameter(self, parameter: object) -> LoopModel | None:
        found: LoopModel | None = self._of_parameter.get(parameter)
        return found

    def of_optimizer(self, optimizer: Any) -> LoopModel:
        found: LoopModel = self._of_optimizer.get(optimizer) or self.set_up(optimizer)
        return found

    def inside(self, link: chainer.Link) -> list[LoopModel]:
        """The models that share a parameter with `link`."""
        found = [self.of_parameter(each) for each in link.params()]
        found += [each for each in self.all if each.link() is link]
        return list(dict.fromkeys(filter(None, found)))

    def add(self, link: chainer.Link, model: LoopModel | None = None) -> LoopModel:
        model = model or LoopModel(link)
        for parameter in link.params():
            self._of_parameter.set(parameter, model)
        self.all = [each for each in self.all if each.link() is not None and each is not model]
        self.all.append(model)
        return model

    def set_up(self, optimizer: Any) -> LoopModel:
        """A trained model goes on if the new target is a part of it, or holds all of it."""
        link = optimizer.target
        new, related = LoopModel(link), self.inside(link)
        same = [each for each in related if each.parameters == new.parameters] or [
            each
            for each in related
            if each.is_trained
            and (each.parameters <= new.parameters or new.parameters <= each.parameters)
            and not (each.is_waiting and each.optimizer())
        ]
        model = self.add(link, same[0] if same else new)
        model.link, model.parameters, model.is_waiting = new.link, new.parameters, True
        model.optimizer = weakref.ref(optimizer)
        loads = [each.loaded for each in related if each.loaded]
        if loads and not same:
            model.load(max(loads, key=lambda each: each.number))
        self._of_optimizer.set(optimizer, model)
        return model

    def group_of(self, model: LoopModel, passes: Iterable[Pass]) -> list[LoopModel]:
        """`model` and those that train with it, which all get their names.

        Those have an optimizer that has yet to update. They also have a name of their own in the
        script, unlike folds in a list, or one of `passes` has reached their parameters.
        """
        others = [each for each in self.all if each.is_waiting and each.optimizer()]
        group = [model, *(each for each in others if each is not model)]
        names = _names_in_script([each.link() for each in group]) if group[1:] else {}
        touched = {key for each in passes for key in each.reached}
        group[1:] = [e for e in group[1:] if id(e.link()) in names or touched & e.parameters]
        taken = {each.name for each in group}
        taken.update(one.name for each in group if each.run for one in each.run.models)
        for each in group:
            if group[1:] and each.name == MAIN:
                name = names.get(id(each.link())) or type(each.link()).__name__
                free = (f"{name}{n}" if n > 1 else name for n in range(1, len(taken) + 4))
                each.name = next(one for one in free if one not in {MAIN, *taken})
                taken.add(each.name)
        return group


def _names_in_script(links: Sequence[Any]) -> dict[int, str]:
    """Each link's name, by id: its outermost variable, or else an attribute or a dict key."""
    variables = [pair for frame in script_frames()[::-1] for pair in _variables_of(frame)]
    inner = (pair for _, value in variables for pair in _members_of(value))
    wanted, names = set(map(id, links)), {}  # type: ignore[var-annotated]
    for name, value in (*variables, *inner):
        if id(value) in wanted and isinstance(name, str) and name not in ("self", "target", "_"):
            names.setdefault(id(value), name)
    return names


def _variables_of(frame: Any) -> Iterator[tuple[str, Any]]:
    known, code = frame.f_locals, frame.f_code
    yield from [*known.items(), *frame.f_globals.items()]
    # Before Python 3.13, the frame keeps this copy of a function's variables, and so their graphs.
    is_copy = type(known) is dict and code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(known) <= 3:  # Otherwise the script has it from `locals()`.
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            known.pop(name, None)


def _members_of(value: object) -> list[tuple[Any, Any]]:
    """It runs none of the script's code, such as a property."""
    if issubclass(type(value), (type, type(sys))):
        return []
    try:
        members = value if type(value) is dict else object.__getattribute__(value, "__dict__")
    except AttributeError:
        return []
    return list(members.items()) if len(members) < 1000 else []
