"""Runs code of ours around some of a trainer's calls, such as a batch's fetch or a backward pass.

An updater may hold its objects anywhere, so a method is replaced in its class for the while. The
objects stay as they are, and copy and pickle as before.
"""

from __future__ import annotations

import inspect
import operator
import sys
import threading
from functools import partial, wraps
from typing import Any, Callable, Iterable, Tuple

import chainer
from chainer.training import Trainer

from ..._base.process_hooks import after_fork
from . import internals

#: Takes a function that makes the real call, and that call's positional arguments.
Around = Callable[[Callable[[], Any], Tuple[Any, ...]], Any]

_MORE_FRAMES = 7000


class _Patch:
    """One replaced function, which several `Taps` may share. Each hears only its own thread."""

    def __init__(self, owner: Any, name: str) -> None:
        self.arounds: dict[int, tuple[Around, ...]] = {}
        self._owner, self._name, self._original = owner, name, vars(owner)[name]
        original, arounds, thread = self._original, self.arounds, threading.get_ident

        def tapped(*args: Any, **kwargs: Any) -> Any:
            call = partial(original, *args, **kwargs)
            for around in arounds.get(thread(), ()):
                call = partial(around, call, args)
            return call()

        is_method = isinstance(owner, type)
        self._stand_in = wraps(original)(tapped) if is_method else _StandIn(original, tapped)
        setattr(owner, name, self._stand_in)

    def undo(self) -> None:
        if vars(self._owner).get(self._name) is self._stand_in:
            setattr(self._owner, self._name, self._original)


class _StandIn:
    """For what is not a method. Chainer looks at a converter's class and attributes."""

    def __init__(self, original: Any, call: Callable[..., Any]) -> None:
        self._original, self._call = original, call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __reduce_ex__(self, protocol: object) -> Any:
        return operator.getitem, ([self._original], 0)


class Taps:
    """Each method taps one kind of call on this thread, until `remove`."""

    lock = threading.RLock()

    def __init__(self, trainer: Trainer) -> None:
        self._updater = trainer.updater
        self._thread = threading.get_ident()
        self._added: list[tuple[tuple[int, str], Around]] = []
        self._recursion_limit = 0

    def fetches(self, around: Around) -> None:
        """Of the updater's iterators."""
        self.methods(internals.iterators_of(self._updater), ("next", "__next__"), around)

    def converter(self, around: Around) -> None:
        if callable(vars(self._updater).get("converter")):
            self._add(self._updater, "converter", around)

    def backward(self, around: Around, with_grad: bool) -> None:
        self._add(chainer.Variable, "backward", around)
        for name in ("grad", "backward") if with_grad else ():
            if hasattr(chainer, name):
                self._add(chainer, name, around)

    def links(self, links: Iterable[chainer.Link], around: Around) -> None:
        """Their calls, and the other methods that the user wrote."""
        # A tap adds frames to each call, which must not break a recursive model.
        self._recursion_limit = sys.getrecursionlimit()
        sys.setrecursionlimit(self._recursion_limit + _MORE_FRAMES)
        links = list(links)
        known = set(map(id, links))

        def if_known(call: Callable[[], Any], args: tuple[Any, ...]) -> Any:
            return around(call, args) if args and id(args[0]) in known else call()

        for kind in {kind for link in links for kind in type(link).__mro__}:
            is_users = kind.__module__.partition(".")[0] != "chainer"
            for name, member in list(vars(kind).items()):
                is_wanted = name == "__call__" or (is_users and not name.startswith("__"))
                if is_wanted and inspect.isfunction(member):
                    self._add(kind, name, if_known)

    def methods(self, objects: Iterable[object], names: Iterable[str], around: Around) -> None:
        """A call that one of these calls makes to another is not tapped."""
        objects, is_inside = list(objects), False
        known = set(map(id, objects))

        def if_known(call: Callable[[], Any], args: tuple[Any, ...]) -> Any:
            nonlocal is_inside
            if is_inside or not args or id(args[0]) not in known:
                return call()
            is_inside = True
            try:
                return around(call, args)
            finally:
                is_inside = False

        for name in names:
            mros = (type(each).__mro__ for each in objects)
            for kind in {next((k for k in mro if name in vars(k)), object) for mro in mros}:
                if inspect.isfunction(vars(kind).get(name)):
                    self._add(kind, name, if_known)

    def remove(self) -> None:
        if (
            self._recursion_limit
            and sys.getrecursionlimit() == self._recursion_limit + _MORE_FRAMES
        ):
            sys.setrecursionlimit(self._recursion_limit)
        with Taps.lock:
            while self._added:
                key, around = self._added.pop()
                arounds = _patches[key].arounds
                left = tuple(each for each in arounds.pop(self._thread, ()) if each is not around)
                arounds.update({self._thread: left} if left else {})
                if not arounds:
                    _patches.pop(key).undo()

    def _add(self, owner: Any, name: str, around: Around) -> None:
        key = id(owner), name
        with Taps.lock:
            if key not in _patches:
                _patches[key] = _Patch(owner, name)
            arounds = _patches[key].arounds
            arounds[self._thread] = (*arounds.get(self._thread, ()), around)
            self._added.append((key, around))


_patches: dict[tuple[int, str], _Patch] = {}
# Another thread may have held the lock.
after_fork(Taps, lambda taps: setattr(taps, "lock", threading.RLock()))
