"""The names of links and parameters."""

from __future__ import annotations

from typing import Iterable, Mapping

import chainer
from chainer.training import Trainer

from ..compat import internals


class LinkPaths:
    """Knows each link and parameter under some roots by the name that `chainer.report` gives it.

    Args:
        roots: The models by name.
        replicas: Copies of the first root on other devices. They get its names.
    """

    def __init__(
        self, roots: Mapping[str, chainer.Link], replicas: Iterable[chainer.Link] = ()
    ) -> None:
        self.links: dict[str, chainer.Link] = {}
        self._paths: dict[int, str] = {}
        self._replicated: set[int] = set()
        for name, root in roots.items():
            self._add(name, root)
        originals = set(self._paths)
        for replica in replicas:
            self._add(next(iter(roots)), replica)
        self._replicated = self._paths.keys() - originals

    @classmethod
    def of_trainer(cls, trainer: Trainer) -> LinkPaths:
        optimizers = trainer.updater.get_all_optimizers()
        roots = {name: optimizer.target for name, optimizer in optimizers.items()}
        return cls(roots, internals.replicas_of(trainer.updater))

    def get(self, thing: object) -> str | None:
        """The path of a link or a parameter. A shared one has its first."""
        return self._paths.get(id(thing))

    def place(self, links: Iterable[chainer.Link]) -> tuple[str, bool]:
        """The path of the first known link, and whether that is a replica."""
        stranger = None
        for link in links:
            if id(link) in self._paths:
                return self._paths[id(link)], id(link) in self._replicated
            stranger = stranger or type(link).__name__
        return stranger or "update", False

    def _add(self, name: str, root: chainer.Link) -> None:
        for path, link in root.namedlinks():
            self.links.setdefault(self._paths.setdefault(id(link), name + path.rstrip("/")), link)
        for path, parameter in root.namedparams():
            self._paths.setdefault(id(parameter), name + path)
