"""How a script, a thread or a worker process ended.

Python does not tell an exit handler the exit status. So `import chainer_tb` loads this at once,
and it wraps `sys.exit`, `exit` and `quit`: in ``sys.exit(main())``, the function is looked up
before `main` runs. A bare ``raise SystemExit`` cannot be seen, so such an ending is unknown.
Being loaded first also makes our exit handler run after the script's own.
"""
# ruff: noqa: SLF001

from __future__ import annotations

import atexit
import builtins
import functools
import opcode
import os
import re
import signal
import sys
import threading
import weakref
from types import FrameType
from typing import Any, Callable, Iterator, MutableMapping, NamedTuple

#: Those with which a user or a scheduler stops a job.
_SIGNALS = [each for each in signal.Signals if re.search("TERM|INT|HUP|QUIT|USR|XCPU", each.name)]


class Signal(BaseException):
    """Stands for a signal that the script handled by closing a writer or by exiting."""


class Ending(NamedTuple):
    """`error` is what cut the work short. With no error, `is_seen` tells finished from unknown."""

    error: BaseException | None = None
    is_seen: bool = True


FINISHED, UNSEEN = Ending(), Ending(is_seen=False)

#: Each is called as this process ends, while its writers are still open.
before_exit: list[Callable[[Ending], None]] = []
#: Each function is called with its owner, if that still lives, as this process ends.
at_exit: MutableMapping[Any, Callable[[Any, Ending], None]] = weakref.WeakKeyDictionary()
#: Each is called on a thread that is dying of an error.
at_thread_error: list[Callable[[Ending], None]] = []

_process: int | None = None
#: The outermost frame of the script, and in a worker of `multiprocessing`, the one that runs it.
_script: FrameType | None = None
_worker: FrameType | None = None
_exit: Ending | None = None


def watch() -> None:
    """Call this while the script runs, in each process whose ending is needed."""
    global _process, _script, _worker, _exit
    if _process == os.getpid():
        return
    process = sys.modules.get("multiprocessing.process")
    start = process and process.BaseProcess._bootstrap.__code__
    _process, _worker, _exit = os.getpid(), None, None
    for _script in frames_from(sys._current_frames().get(threading.main_thread().ident or 0)):
        _worker = _worker or (_script if _script.f_code is start else None)
    if _worker is not None:  # A forked worker skips `atexit`.
        sys.modules["multiprocessing.util"].Finalize(None, _end_worker, exitpriority=-100)


def ending_so_far() -> Ending:
    """How the script or the worker ended. It is `UNSEEN` while that still runs."""
    if _process != os.getpid() or hasattr(sys, "ps1"):  # A prompt goes on after an exception.
        return UNSEEN
    if _worker is not None:
        status = _worker.f_locals.get("exitcode")
        return Ending(ChildProcessError(f"exit status {status}")) if status else UNSEEN
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or any(frame is _script for frame in frames_from(sys._getframe())):
        return UNSEEN
    if _script is None:
        return _exit or UNSEEN
    if opcode.opname[_script.f_code.co_code[_script.f_lasti]].startswith("RETURN_"):
        return FINISHED
    uncaught = getattr(sys, "last_value", None)
    return _exit or (UNSEEN if uncaught is None else Ending(uncaught))


def interruption(error: BaseException | None) -> BaseException | None:
    """The signal or Ctrl-C that caused `error`. Given None, the signal that is being handled."""
    if isinstance(getattr(error, "__context__", None), KeyboardInterrupt):
        return KeyboardInterrupt()
    # On Python 3.7, the public function leaves a cycle that keeps the current exception alive.
    installed = map(sys.modules["_signal"].getsignal, _SIGNALS)
    handlers = {getattr(getattr(each, "func", each), "__code__", None) for each in installed}
    trace = error and error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    for frame in frames_from(trace.tb_frame if trace else sys._getframe()):
        given = [*frame.f_locals.values()] if frame.f_code in handlers else []
        given += [item for each in given if type(each) is tuple for item in each]
        # The script may also call its handler itself. Only Python passes the interrupted frame.
        for number, after in zip(given, given[1:]):
            if isinstance(after, FrameType) and type(number) is int and number in _SIGNALS:
                return Signal(signal.Signals(number).name)
    return None


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """`frame` and its callers, innermost first."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def _ending_by(error: BaseException) -> Ending:
    if not isinstance(error, SystemExit):
        return Ending(error)
    cause = interruption(error)
    return Ending(cause or (SystemExit(error.code) if error.code not in (None, 0) else None))


def _end_process(ending: Ending) -> None:
    global _exit, _script
    _exit, _script = ending, None  # The frame would keep the script's globals alive.
    for first in before_exit:
        first(ending)
    for owner, function in list(at_exit.items()):
        function(owner, ending)


def _end_worker() -> None:
    """A pool's worker catches its tasks' exceptions, so its own good ending proves nothing."""
    error = sys.exc_info()[1]  # From Python 3.12.4, it is gone by now.
    ending = ending_so_far() if error is None else _ending_by(error)
    _end_process(UNSEEN if ending.error is None else ending)


class _ExitNote:
    """Lives as long as a SystemExit. If no code is running when it dies, nothing caught that."""

    def __init__(self, ending: Ending) -> None:
        self._ending = ending

    def __del__(self, caller: Callable[[], FrameType] = sys._getframe) -> None:
        global _exit
        if caller().f_back is None:
            _exit = self._ending


def _noting_exit(leave: Callable[..., Any]) -> Any:
    @functools.wraps(leave)
    def note_and_leave(*args: Any, **kwargs: Any) -> Any:
        try:
            return leave(*args, **kwargs)
        except SystemExit as error:
            if _process == os.getpid() and threading.current_thread() is threading.main_thread():
                vars(error)["_chainer_tb_note"] = _ExitNote(_ending_by(error))
            raise

    return note_and_leave


def _noting_thread_error(report: Callable[[Any], object]) -> Any:
    @functools.wraps(report)
    def report_and_note(arguments: Any) -> None:
        report(arguments)
        ending = _ending_by(arguments.exc_value)
        for function in () if ending.error is None else at_thread_error:
            function(ending)

    return report_and_note


sys.exit = _noting_exit(sys.exit)
_quitter: Any = type(getattr(builtins, "exit", None))
if _quitter.__name__ == "Quitter":
    _quitter.__call__ = _noting_exit(_quitter.__call__)
if hasattr(threading, "excepthook"):  # From Python 3.8.
    threading.excepthook = _noting_thread_error(threading.excepthook)
atexit.register(lambda: _end_process(ending_so_far()))
