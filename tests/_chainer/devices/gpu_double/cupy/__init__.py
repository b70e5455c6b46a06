"""A strict stand-in for CuPy 7.8, on NumPy.

With its parent on PYTHONPATH, the real Chainer takes its GPU paths. It has two devices, refuses
what CuPy refuses, and counts what chainer_tb asks of it. It says nothing about speed.
"""

import collections
import operator
import os
import sys
import types

import numpy as np

__version__ = "7.8.0"

#: Of the calls that chainer_tb makes: "transfer", "bytes", "synchronize0" and "synchronize1".
stats = collections.Counter()
#: The size of each array that chainer_tb reduced as a whole.
reduced = []
state = types.SimpleNamespace(device=0, pid=None, pool=collections.Counter(), has_default_pool=True)


def _is_ours():
    frame = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("chainer_tb"):
            return True
        if module != __name__ and not module.startswith(("chainer.backend", "chainer._backend")):
            return False
        frame = frame.f_back
    return False


def _count(what, number=1):
    stats[what] += number * _is_ours()


def _current():
    state.pid = state.pid or os.getpid()
    if state.pid != os.getpid():
        raise RuntimeError("cudaErrorInitializationError: forked after CUDA was initialised")
    return state.device


class Device:
    def __init__(self, device=None):
        self.id, self._before = _current() if device is None else int(device), []

    def __int__(self):
        return self.id

    def __enter__(self):
        self._before.append(_current())
        state.device = self.id
        return self

    def __exit__(self, *args):
        state.device = self._before.pop()

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __hash__(self):
        return self.id

    def use(self):
        _current()
        state.device = self.id

    def synchronize(self):
        _current()
        _count(f"synchronize{self.id}")


def _wrap(array, device=None):
    """With a device, it is a view, which takes no memory."""
    if isinstance(array, (list, tuple)):
        return type(array)(_wrap(each, device) for each in array)
    if not isinstance(array, (np.ndarray, np.generic)):
        return array
    made = object.__new__(ndarray)
    made._array, made._device = np.asarray(array), _current() if device is None else device
    if device is None and state.has_default_pool:
        state.pool[made._device] += made._array.nbytes
    return made


def _raw(given):
    if isinstance(given, ndarray):
        if given._device != _current():
            raise ValueError("Array device must be same as the current device")
        return given._array
    if isinstance(given, np.ndarray):
        raise TypeError(f"Unsupported type {type(given)}")
    return type(given)(map(_raw, given)) if isinstance(given, (list, tuple)) else given


def _kernel(function, reduces=False, transfers=0):
    def call(*args, **options):
        raw = _raw(args)
        _count("transfer", transfers)
        if reduces and options.get("axis") is None and _is_ours():
            reduced.append(next(each.size for each in raw if hasattr(each, "size")))
        with np.errstate(all="ignore"):
            result = function(*raw, **{name: _raw(each) for name, each in options.items()})
        return _wrap(result) if options.get("out") is None else options["out"]

    return call


def _view(name):
    def call(self, *args, **options):
        result = getattr(self._array, name)(*args, **options)
        if not result.size or np.may_share_memory(result, self._array):
            return _wrap(result, self._device)
        _raw(self)  # A copy needs the right device.
        return _wrap(result)

    return call


class ndarray:
    __array_priority__, __hash__ = 100, None
    device = property(lambda self: Device(self._device))
    T = property(lambda self: self.transpose())
    ravel, reshape, transpose = _view("ravel"), _view("reshape"), _view("transpose")
    view, squeeze = _view("view"), _view("squeeze")
    take, dot, __neg__ = _kernel(np.take), _kernel(np.dot, True), _kernel(operator.neg)
    __abs__ = _kernel(np.abs)

    def __init__(self, shape, dtype=float):
        vars(self).update(vars(_wrap(np.empty(shape, dtype))))

    def __array__(self, *args, **options):
        raise ValueError("object __array__ method not producing an array")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return _kernel(ufunc)(*args, **options) if method == "__call__" else NotImplemented

    def __len__(self):
        return len(self._array)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key):
        keys = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(each, (ndarray, np.ndarray, list)) for each in keys):
            return _wrap(self._array[keys if ... in keys else (*keys, ...)], self._device)
        _count("transfer", any(getattr(each, "dtype", None) == np.bool_ for each in keys))
        return _wrap(_raw(self)[tuple(_raw(k) if isinstance(k, ndarray) else k for k in keys)])

    def __setitem__(self, key, value):
        _raw(self)[_raw(key)] = _raw(value)

    def get(self, stream=None):
        _count("transfer")
        _count("bytes", self._array.nbytes)
        return self._array.copy()

    def set(self, array, stream=None):
        self._array[...] = array

    def astype(self, dtype, order="K", copy=True):
        return self if not copy and self.dtype == dtype else _wrap(_raw(self).astype(dtype, order))

    def copy(self, order="C"):
        with self.device:
            return _wrap(self._array.copy(order))

    def fill(self, value):
        _raw(self).fill(value)


def _in_place(function):
    return lambda self, other: (function(_raw(self), _raw(other)), self)[1]


for _name in ("__float__", "__int__", "__bool__", "__str__", "__repr__", "item", "tolist"):
    setattr(ndarray, _name, lambda self, name=_name: getattr(self.get(), name)())
for _name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "flags", "strides"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_array.{_name}")))
for _name in ("min", "max", "sum", "mean", "var", "std", "all", "any", "argmax"):
    setattr(ndarray, _name, _kernel(getattr(np, _name), True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(ndarray, f"__{_name}__", _kernel(getattr(operator, _name)))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "rshift", "and", "or"):
    _function = getattr(operator, f"__{_name}__")
    setattr(ndarray, f"__{_name}__", _kernel(_function))
    setattr(ndarray, f"__r{_name}__", _kernel(lambda a, b, function=_function: function(b, a)))
    setattr(ndarray, f"__i{_name}__", _in_place(getattr(operator, f"__i{_name}__")))
for _name in (
    *("isfinite", "isnan", "stack", "concatenate", "sort", "maximum", "minimum", "where", "dot"),
    *("sqrt", "log", "exp", "tanh", "zeros", "ones", "empty", "full", "arange", "broadcast_to"),
    *("zeros_like", "ones_like", "empty_like", "full_like", "ascontiguousarray"),
):
    globals()[_name] = _kernel(getattr(np, _name))
amin, amax, einsum = (_kernel(each, True) for each in (np.min, np.max, np.einsum))
bincount = _kernel(np.bincount, transfers=2)
float16, float32, float64, int32, nan = np.float16, np.float32, np.float64, np.int32, np.nan


def array(given, dtype=None, copy=True, order="K"):
    return _wrap(np.array(getattr(given, "_array", given), dtype))


def asarray(given, dtype=None, order=None):
    is_here = isinstance(given, ndarray) and given._device == _current()
    return given if is_here and dtype in (None, given.dtype) else array(given, dtype)


def copyto(target, source):
    """This one may cross devices."""
    target._array[...] = getattr(source, "_array", source)


def get_array_module(*arrays):
    return sys.modules[__name__] if any(isinstance(each, ndarray) for each in arrays) else np


def memoize(for_each_device=False):
    return lambda function: function


def fuse(*args, **options):
    return lambda function: function


def clear_memo():
    pass


#: Chainer's own CUDA kernels, by name. A model with another function needs one more.
_KERNELS = {
    "relu_bwd": lambda y, gy: np.where(y > 0, gy, 0).astype(gy.dtype),
    "sgd": lambda gradient, lr, weights: operator.isub(weights, lr * gradient),
}


def ElementwiseKernel(inputs, outputs, code, name, **options):
    return _kernel(_KERNELS[name])


def get_default_memory_pool():
    def size():
        return state.pool[_current()]

    return types.SimpleNamespace(total_bytes=size, used_bytes=size)


def get_default_pinned_memory_pool():
    return None


def _module(name, **members):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members, __path__=[])
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def _rand(*shape):
    """As in CuPy, each device's generator is made at its first use, and kept in a private dict."""
    generators = sys.modules["cupy.random._generator"]._random_states
    generator = generators.setdefault(_current(), np.random.RandomState(0))
    return asarray(generator.rand(*shape).astype(np.float32))


class Stream:
    null = types.SimpleNamespace(ptr=0)


_module("cupy.cuda", Device=Device, Event=object, Stream=Stream, get_device_id=_current)
_module("cupy.cuda.runtime", getDeviceCount=lambda: (_current(), 2)[1], getDevice=_current)
_module("cupy.cuda.memory_hook", MemoryHook=object)
_module("cupy.cuda.cublas")
_module("cupy.random", rand=_rand)
_module("cupy.random._generator", _random_states={})
_module("cupy.util", PerformanceWarning=type("PerformanceWarning", (Warning,), {}))
for _name in ("cupyx", "cupyx.scipy", "cupyx.scipy.linalg", "cupyx.scipy.special"):
    _module(_name)
