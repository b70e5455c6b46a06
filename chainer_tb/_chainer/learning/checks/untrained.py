"""Weights that take part in the loss, and that no update can ever reach."""

from __future__ import annotations

from typing import Any, Iterable, Iterator, NamedTuple

import chainer

from ..check import Check, Finding, Progress, checksum_of, has_gradient, is_trained
from ..initial_values import Evidence, evidence_in
from ..update_trace import BackwardPass, ForwardCall, UpdateTrace, with_ancestors

#: By now, a moving average or the script's own rule would have moved the weights.
_UPDATES = 16


class _Suspect(NamedTuple):
    fact: str
    fix: str
    evidence: Evidence
    #: By the id of a parameter: its checksum when it was first seen.
    checksums: dict[int, int]


class _UntrainedCheck(Check):
    """Finds links that have their initial values and keep them, and that are no target network."""

    def __init__(self) -> None:
        #: The checksums of the trained matrices at the first backward pass.
        self._originals: set[int] | None = None
        #: By path.
        self._suspects: dict[str, _Suspect] = {}
        #: The paths of links that seem to be fixed or changed on purpose.
        self._meant: set[str] = set()

    def before_backward(self, backward: BackwardPass) -> None:
        self.obstacle = "" if backward.calls else self.obstacle
        if self._originals is None:
            links = [each.target for each in backward.trace.optimizers.values()]
            owned = (p for link in links for p in link.params(False) if p.ndim > 1)
            self._originals = {checksum_of(p) for p in owned if self._may_be_original(p, backward)}

    def findings(self, progress: Progress) -> Iterable[Finding]:
        if progress.updates >= _UPDATES or (progress.is_final and progress.updates > 1):
            paths: dict[tuple[str, str], list[str]] = {}
            for path, each in self._suspects.items():
                # Beside pretrained links, one with no bias is most likely pretrained too.
                if each.evidence is Evidence.STRONG or not self._meant:
                    paths.setdefault((each.fact, each.fix), []).append(path)
            yield from (Finding(subjects, *said) for said, subjects in paths.items())

    def _may_be_original(self, parameter: chainer.Parameter, backward: BackwardPass) -> bool:
        return parameter.update_rule is not None

    def _suspect(self, path: str, parameters: list[Any], fact: str, fix: str) -> None:
        if path in self._meant:
            return
        now = {id(each): checksum_of(each) for each in parameters}
        if path not in self._suspects:
            is_copy = any(now[id(p)] in (self._originals or ()) for p in parameters if p.ndim > 1)
            evidence = Evidence.NONE if is_copy else evidence_in(parameters)
            self._suspects[path] = _Suspect(fact, fix, evidence, now)
        suspect = self._suspects[path]
        has_moved = any(suspect.checksums.get(key, each) != each for key, each in now.items())
        if suspect.evidence is Evidence.NONE or has_moved:
            del self._suspects[path]
            self._meant.add(path)


class NoOptimizer(_UntrainedCheck):
    name, about = "no_optimizer", "Links that no optimizer has"

    def before_backward(self, backward: BackwardPass) -> None:
        super().before_backward(backward)
        loose = {
            call: [
                p for p in call.parameters if p.update_rule is None and id(p) in backward.reached
            ]
            for call in backward.calls
            if call.link is not None
        }
        calls = _without_targets([call for call in loose if loose[call]], backward)
        unregistered = dict(_unregistered(backward.trace)) if calls else {}
        found: dict[tuple[str, str, str], dict[int, chainer.Parameter]] = {}
        for call in calls:
            said = _why_no_optimizer(call, loose[call][0], backward.trace, unregistered)
            found.setdefault(said, {}).update((id(each), each) for each in loose[call])
        for (path, fact, fix), parameters in found.items():
            self._suspect(path, list(parameters.values()), fact, fix)


class NoGradient(_UntrainedCheck):
    name, about = "no_gradient", "Links that are cut off from the loss"

    def __init__(self) -> None:
        super().__init__()
        self._reached: set[int] = set()
        #: By path: a call of the link in this update, and where the graph is cut.
        self._cut: dict[str, tuple[ForwardCall, str]] = {}

    def before_backward(self, backward: BackwardPass) -> None:
        super().before_backward(backward)
        self._reached.update(backward.reached)
        trace, fed = backward.trace, set(backward.calls)
        unreached: dict[str, ForwardCall] = {}
        for call in trace.calls if fed else ():
            own = [each for each in call.parameters if is_trained(each)]
            path = trace.path_of(call.link)
            if not own or trace.paths.get(own[0]) is None or path in self._meant:
                continue
            if not self._reached.isdisjoint(map(id, own)):
                self._suspects.pop(path, None)
            elif path not in unreached or call in fed:
                unreached[path] = call
        used = *backward.trained_layers, *backward.before_trained_layers
        inputs = {key for each in used for key in each.raw_inputs}
        for call in _without_targets(list(unreached.values()), backward):
            if call in fed or _is_apart(call, fed, inputs):
                self._cut[trace.path_of(call.link)] = call, _where_cut(call, backward)

    def after_update(self, name: str, optimizer: Any) -> None:
        """Only its own optimizer's step counts, since a generator may wait for its turn."""
        cut, self._cut = self._cut, {}
        owned = set(map(id, optimizer.target.params())) if cut else set()
        for path, (call, where) in cut.items():
            own = call.parameters
            if any(map(has_gradient, own)):  # The script sets it itself.
                self._suspects.pop(path, None)
            elif id(own[0]) in owned and self._reached.isdisjoint(map(id, own)):
                fact = f"No gradient reaches {{}}, since the graph is cut{where}."
                fix = "Pass the Variable on, with no .data, .array or no_backprop_mode."
                self._suspect(path, own, fact, fix)

    def _may_be_original(self, parameter: chainer.Parameter, backward: BackwardPass) -> bool:
        return id(parameter) in backward.reached


def _without_targets(calls: list[ForwardCall], backward: BackwardPass) -> list[ForwardCall]:
    """A target network has the layers of a trained network, and feeds no trained layer."""

    def layout(call: ForwardCall) -> object:
        return getattr(call.link, "name", None), tuple(each.shape for each in call.parameters)

    layouts, hidden = set(map(layout, backward.trained_layers)), backward.before_trained_layers
    return [call for call in calls if call in hidden or layout(call) not in layouts]


def _why_no_optimizer(
    call: ForwardCall, parameter: Any, trace: UpdateTrace, unregistered: dict[int, tuple[str, bool]]
) -> tuple[str, str, str]:
    """The link's path, the fact and the fix."""
    if trace.paths.get(parameter) is not None:
        fact = "No update reaches {}, which came into the model after optimizer.setup."
        return trace.path_of(call.link), fact, "Call setup after the last change to the model."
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


def _is_apart(call: ForwardCall, fed: set[ForwardCall], inputs: set[int]) -> bool:
    """Whether it depends on none of the calls and inputs that the loss uses.

    An unused head depends on some. A link whose output left through NumPy code does not.
    """
    behind = with_ancestors([call])
    return fed.isdisjoint(behind) and all(inputs.isdisjoint(each.raw_inputs) for each in behind)


def _where_cut(call: ForwardCall, backward: BackwardPass) -> str:
    """Names the first layer after the cut. If there is none, it names the last one before it."""
    trace, after, last = backward.trace, {call}, call
    for each in trace.calls:
        if not after.isdisjoint(each.parents):
            if any(id(one) in backward.reached for one in each.parameters):
                return f" before {trace.path_of(each.link)}{each.at_line}"
            after.add(each)
            last = each if each.parameters else last
    return f" after {trace.path_of(last.link)}{last.at_line}"
