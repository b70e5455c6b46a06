"""Wraps the parts of Chainer that a training loop calls, on all threads.

`Taps` serves a trainer, whose objects are known. Here they are not, so the classes are wrapped for
as long as the script is watched.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import weakref
from typing import Any, Callable, Iterator, Sequence

import chainer

_TRAIN_MODE_FUNCTIONS = frozenset(
    ["BatchNormalization", "BatchRenormalizationFunction", "Dropout", "Zoneout"]
)
_LOSSES = "chainer.functions.loss.", "chainer.functions.evaluation."


class ScriptListener:
    """Its methods must not raise. It is not called for results and passes on ChainerX."""

    #: Whether to call `on_update` before each update too.
    hears_starts = False
    #: These take the arguments of a parameter's `cleargrad` or `zerograd`, and of `addgrad`.
    on_clear: Callable[..., None] = lambda *arguments: None
    on_add: Callable[..., None] = lambda *arguments: None

    def on_result(
        self, function: Any, inputs: Sequence[Any], output: Any, thread: ThreadState
    ) -> None:
        """A function has returned one number, or a loss or score has returned more."""

    def on_backward(self, roots: Sequence[Any], accumulates: bool) -> None:
        """A backward pass is about to begin."""

    def after_backward(self) -> None:
        pass

    def on_setup(self, optimizer: Any) -> None:
        pass

    def on_update(self, optimizer: Any, is_done: bool) -> None:
        pass

    def on_file(self, file: Any, links: list[Any], is_saved: bool) -> None:
        """These links, outermost first, were saved or loaded."""


class ThreadState(threading.local):
    """What this thread has done lately."""

    #: A weak reference to the last parameter that a function has used.
    parameter: Any = None
    #: A weak reference to the node of that function's output.
    layer: Any = None
    #: A hash of the functions that have run since then, or since the last result. 0 for none.
    functions = 0
    #: A function that has run in train mode since the last backward pass, and before any test mode.
    in_train_mode = ""
    #: Inside a backward pass, whose functions are of no interest.
    is_in_backward = False
    is_in_update = False
    #: Inside a serializer: the links that it has visited.
    links: list[Any] | None = None


class ScriptHooks:
    def __init__(self, listener: ScriptListener) -> None:
        self._listener, self._thread = listener, ThreadState()
        self._replaced: dict[tuple[Any, str], tuple[Any, Any]] = {}
        self._wrap(chainer.FunctionNode, "apply", self._applying)
        self._wrap(chainer.Variable, "backward", self._passing_back)
        for name in {"grad", "backward"} & vars(chainer).keys():
            self._wrap(chainer, name, self._passing_back)
        for name in "cleargrad", "zerograd":
            self._wrap(chainer.Parameter, name, self._clearing)
        self._wrap(chainer.Variable, "addgrad", self._adding)
        self._wrap(chainer.Optimizer, "setup", self._setting_up)
        self._wrap(chainer.GradientMethod, "update", self._updating)
        self._wrap(chainer.Link, "serialize", self._visiting)
        self._wrap(chainer.Deserializer, "load", self._serializing)
        for module in chainer.serializers.npz, chainer.serializers.hdf5:
            for verb in "save", "load":
                name = f"{verb}_{module.__name__.rpartition('.')[2]}"
                # These stay, since the script may have imported them and may pickle them.
                wrapper = self._serializing(getattr(module, name), verb == "save")
                for owner in module, chainer.serializers:
                    setattr(owner, name, functools.wraps(getattr(module, name))(wrapper))

    def remove(self) -> None:
        self._listener = ScriptListener()
        while self._replaced:
            (owner, name), (original, wrapper) = self._replaced.popitem()
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)

    def _wrap(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        original = vars(owner)[name]
        if (owner, name) not in self._replaced and inspect.isfunction(original):
            wrapper = functools.wraps(original)(wrap(original))
            self._replaced[owner, name] = original, wrapper
            setattr(owner, name, wrapper)

    def _applying(self, original: Any) -> Any:
        thread, parameter_type = self._thread, chainer.Parameter
        describe: Any = functools.lru_cache(256)(
            lambda kind: (
                kind.__module__.startswith(_LOSSES),
                kind.__name__ in _TRAIN_MODE_FUNCTIONS,
            )
        )

        def apply(function: Any, inputs: Any) -> Any:
            if thread.is_in_backward:
                return original(function, inputs)
            inner = getattr(function, "_function", function)  # An old-style one has an adapter.
            kind = type(inner)
            is_loss, may_differ = describe(kind)
            if may_differ and differs_in_test_mode(inner):
                thread.in_train_mode = kind.__name__
            outputs = original(function, inputs)
            if not outputs:
                return outputs
            output = outputs[0]
            is_layer = len(inputs) > 1 and type(inputs[1]) is parameter_type
            if is_layer:
                thread.parameter, thread.layer = weakref.ref(inputs[1]), weakref.ref(output._node)
                if thread.in_train_mode and not chainer.config.train:
                    thread.in_train_mode = ""
            is_result = is_loss or getattr(output._data[0], "ndim", 1) == 0
            if is_result and _has_graph(output):
                self._listener.on_result(inner, inputs, output, thread)
            thread.functions = 0 if is_layer or is_result else hash((thread.functions, kind))
            return outputs

        return apply

    def _passing_back(self, original: Any) -> Any:
        thread, accumulates = self._thread, original.__name__ == "backward"

        def backward(*args: Any, **kwargs: Any) -> Any:
            if thread.is_in_backward:  # As in `F.forget`.
                return original(*args, **kwargs)
            given = args[0] if args else kwargs.get("outputs")
            roots = given if isinstance(given, (list, tuple)) else [given]
            if roots and all(isinstance(e, chainer.Variable) and _has_graph(e) for e in roots):
                self._listener.on_backward(roots, accumulates)
            thread.is_in_backward, thread.in_train_mode = True, ""
            try:
                result = original(*args, **kwargs)
            finally:
                thread.is_in_backward = False
            self._listener.after_backward()
            return result

        return backward

    def _clearing(self, original: Any) -> Any:
        def clear(parameter: Any) -> Any:
            self._listener.on_clear(parameter)
            return original(parameter)

        return clear

    def _adding(self, original: Any) -> Any:
        def addgrad(variable: Any, var: Any) -> Any:
            self._listener.on_add(variable, var)
            return original(variable, var)

        return addgrad

    def _setting_up(self, original: Any) -> Any:
        def setup(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            result = original(optimizer, *args, **kwargs)
            if self._replaced:
                owner = next(each for each in type(optimizer).__mro__ if "update" in vars(each))
                self._wrap(owner, "update", self._updating)
            self._listener.on_setup(optimizer)
            return result

        return setup

    def _updating(self, original: Any) -> Any:
        thread = self._thread

        def update(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            if thread.is_in_update:  # A subclass or a wrapper has called this.
                return original(optimizer, *args, **kwargs)
            if self._listener.hears_starts:
                self._listener.on_update(optimizer, is_done=False)
            thread.is_in_update = True
            try:
                result = original(optimizer, *args, **kwargs)
            finally:
                thread.is_in_update = False
            self._listener.on_update(optimizer, is_done=True)
            return result

        return update

    def _visiting(self, original: Any) -> Any:
        def serialize(link: Any, *args: Any, **kwargs: Any) -> Any:
            if self._thread.links is not None:
                self._thread.links.append(link)
            return original(link, *args, **kwargs)

        return serialize

    def _serializing(self, original: Any, is_saving: bool = False) -> Any:
        def save_or_load(*args: Any, **kwargs: Any) -> Any:
            if self._thread.links is not None:  # `save_npz` calls itself with the open file.
                return original(*args, **kwargs)
            with self._collecting_links() as links:
                result = original(*args, **kwargs)
            file = _file_behind(args[0] if args else kwargs.get("file", kwargs.get("filename")))
            if links and file is not None:
                self._listener.on_file(file, links, is_saving)
            return result

        return save_or_load

    @contextlib.contextmanager
    def _collecting_links(self) -> Iterator[list[Any]]:
        self._thread.links = []
        try:
            yield self._thread.links
        finally:
            self._thread.links = None


def differs_in_test_mode(function: Any) -> bool:
    """Whether a function that is about to run would give another result in test mode.

    Dropout with a ratio of 0 would not, nor would normalisation with no running statistics. Call
    this before the function runs, because Chainer 4 makes such statistics when it does.
    """
    function = getattr(function, "_function", function)
    return (
        type(function).__name__ in _TRAIN_MODE_FUNCTIONS
        and chainer.config.train
        and getattr(function, "dropout_ratio", 1) != 0
        and getattr(function, "running_mean", 1) is not None
    )


def _file_behind(given: Any) -> Any:
    """The file that `given` is or reads. A deserializer that reads a dict has none."""
    if not isinstance(given, chainer.Deserializer):
        return given
    with contextlib.suppress(AttributeError):
        return given.npz.zip.fp if hasattr(given, "npz") else given.group.file.filename
    return None


def _has_graph(variable: Any) -> bool:
    """ChainerX keeps its own, which we cannot see."""
    return variable._data[0] is not None and not getattr(variable, "_has_chainerx_array", False)
