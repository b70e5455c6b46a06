"""Weights that take part in the loss, and that no update can ever reach."""

from __future__ import annotations

from typing import Any, Iterable, Iterator

import chainer

from ..check import Check, Finding, Progress, has_gradient, is_trained, sample_of
from ..initial_values import look_initial
from ..update_trace import BackwardPass, ForwardCall, UpdateTrace, with_ancestors

#: By now, a moving average or the script's own rule would have moved the weights.
_UPDATES = 16


class _UntrainedCheck(Check):
    """Finds links that look untrained, and are no copy of another, as a target network is."""

    def __init__(self) -> None:
        self._copies: set[int] | None = None
        #: By the path of each suspect: what to say, and how to fix it.
        self._suspects: dict[str, tuple[str, str]] = {}

    def before_backward(self, backward: BackwardPass) -> None:
        self.obstacle = "" if backward.calls else self.obstacle
        if self._copies is None:
            links = [each.target for each in backward.trace.optimizers.values()]
            owned = (p for link in links for p in link.params(False) if p.ndim > 1)
            self._copies = {
                _checksum(each) for each in owned if self._may_be_original(each, backward)
            }

    def findings(self, progress: Progress) -> Iterable[Finding]:
        if progress.updates >= _UPDATES or (progress.is_final and progress.updates > 1):
            for said in dict.fromkeys(self._suspects.values()):
                yield Finding([path for path, e in self._suspects.items() if e == said], *said)

    def _may_be_original(self, parameter: chainer.Parameter, backward: BackwardPass) -> bool:
        return parameter.update_rule is not None

    def _is_untouched(self, parameters: list[chainer.Parameter]) -> bool:
        is_copy = any(
            _checksum(each) in (self._copies or ()) for each in parameters if each.ndim > 1
        )
        return not is_copy and look_initial(parameters)


class NoOptimizer(_UntrainedCheck):
    name, about = "no_optimizer", "Links that no optimizer has"

    def before_backward(self, backward: BackwardPass) -> None:
        super().before_backward(backward)
        trace, unregistered = backward.trace, None
        found: dict[tuple[str, str, str], dict[int, chainer.Parameter]] = {}
        for call in reversed(backward.calls):
            own = [each for each in call.parameters if id(each) in backward.reached]
            loose = [each for each in own if each.update_rule is None]
            if loose and call.link is not None:
                unregistered = dict(_unregistered(trace)) if unregistered is None else unregistered
                said = self._describe(call, loose[0], trace, unregistered)
                found.setdefault(said, {}).update((id(each), each) for each in loose)
        for (path, fact, fix), parameters in found.items():
            if self._is_untouched(list(parameters.values())):
                self._suspects[path] = fact, fix
            else:
                self._suspects.pop(path, None)

    def _describe(
        self,
        call: ForwardCall,
        parameter: Any,
        trace: UpdateTrace,
        unregistered: dict[int, tuple[str, bool]],
    ) -> tuple[str, str, str]:
        if trace.paths.get(parameter) is not None:
            fact = "No update reaches {}, which came into the model after optimizer.setup."
            return (
                trace.path_of(call.link),
                fact,
                "Call setup after the last change to the model.",
            )
        if id(parameter) not in unregistered:
            fact = "No update reaches {}, which the loss depends on but no optimizer has."
            path = f"{type(call.link).__name__}{call.at_line}"
            return path, fact, "Make it a child of the model, or give it an optimizer."
        path, is_in_container = unregistered[id(parameter)]
        if is_in_container:
            fact = "No update reaches {}, which a plain list or dict hides from the optimizer."
            return path, fact, "Use chainer.ChainList, inside init_scope."
        fact = "No update reaches {}, which the script made outside init_scope."
        return path, fact, "Assign it inside `with self.init_scope():`."


class NoGradient(_UntrainedCheck):
    name, about = "no_gradient", "Links that are cut off from the loss"

    def __init__(self) -> None:
        super().__init__()
        self._reached: set[int] = set()
        self._cut: list[tuple[str, ForwardCall, str]] = []

    def before_backward(self, backward: BackwardPass) -> None:
        super().before_backward(backward)
        self._reached.update(backward.reached)
        trace, fed = backward.trace, set(backward.calls)
        for call in trace.calls if fed else ():
            own = [each for each in call.parameters if is_trained(each)]
            if not own or trace.paths.get(own[0]) is None:
                continue
            if not self._reached.isdisjoint(map(id, own)):
                self._suspects.pop(trace.path_of(call.link), None)
            elif call in fed or _is_apart(call, fed):
                self._cut.append((trace.path_of(call.link), call, _where_cut(call, backward)))

    def after_update(self, name: str, optimizer: Any) -> None:
        """Only its own optimizer's step counts, since a generator may wait for its turn."""
        cut, self._cut = self._cut, []
        owned = set(map(id, optimizer.target.params())) if cut else set()
        for path, call, where in {each[0]: each for each in cut}.values():
            own = call.parameters
            if id(own[0]) in owned and self._reached.isdisjoint(map(id, own)):
                self._suspects.pop(path, None)
                if self._is_untouched(own) and not any(map(has_gradient, own)):
                    fact = f"No gradient reaches {{}}, since the graph is cut{where}."
                    fix = "Pass the Variable on, with no .data, .array or no_backprop_mode."
                    self._suspects[path] = fact, fix

    def _may_be_original(self, parameter: chainer.Parameter, backward: BackwardPass) -> bool:
        return id(parameter) in backward.reached


def _checksum(parameter: chainer.Parameter) -> int:
    return hash(sample_of(parameter)[:16].tobytes())


def _unregistered(trace: UpdateTrace) -> Iterator[tuple[int, tuple[str, bool]]]:
    """The parameters in the links' plain attributes: the path, and whether a container has them."""
    for path, link in trace.paths.links.items():
        for name, value in vars(link).items():
            is_container = isinstance(value, (list, tuple, dict))
            waiting = [value]
            for each in waiting:
                if isinstance(each, (list, tuple, dict)) and len(waiting) < 10_000:
                    waiting += each.values() if isinstance(each, dict) else each[:10_000]
                elif isinstance(each, (chainer.Link, chainer.Parameter)):
                    found = each.params() if isinstance(each, chainer.Link) else [each]
                    yield from ((id(one), (f"{path}/{name}", is_container)) for one in found)


def _is_apart(call: ForwardCall, fed: set[ForwardCall]) -> bool:
    """Whether it shares nothing with the loss. An unused head shares its input."""
    behind = with_ancestors([call])
    inputs = {key for each in fed for key in each.raw_inputs}
    return fed.isdisjoint(behind) and all(inputs.isdisjoint(each.raw_inputs) for each in behind)


def _where_cut(call: ForwardCall, backward: BackwardPass) -> str:
    """Where: before the first layer with a gradient that it feeds, or after the last without."""
    trace, after, last = backward.trace, {call}, call
    for each in trace.calls:
        if not after.isdisjoint(each.parents):
            if any(id(one) in backward.reached for one in each.parameters):
                return f" before {trace.path_of(each.link)}{each.at_line}"
            after.add(each)
            last = each if each.parameters else last
    return f" after {trace.path_of(last.link)}{last.at_line}"
