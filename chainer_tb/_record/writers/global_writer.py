"""tensorboardX's writer that counts the steps itself."""

from __future__ import annotations

from typing import Any, ClassVar

from .summary_writer import SummaryWriter


class GlobalSummaryWriter:
    """A `SummaryWriter` whose values go to each tag's next step.

    A forked process writes to a run of its own, ``process-ID``, inside this one.

    Args:
        args, kwargs: Those of `SummaryWriter`.

    Example::

        GlobalSummaryWriter.getSummaryWriter().add_scalar("loss", loss)
    """

    _shared: ClassVar[GlobalSummaryWriter | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.smw = SummaryWriter(*args[:8], **kwargs)

    @staticmethod
    def getSummaryWriter() -> GlobalSummaryWriter:
        """The one that every module of a program gets. It writes to ``runs/DATE_HOST``."""
        if GlobalSummaryWriter._shared is None:
            GlobalSummaryWriter._shared = GlobalSummaryWriter()
        return GlobalSummaryWriter._shared

    def add_scalar(self, tag: str, scalar_value: Any, walltime: float | None = None) -> None:
        self.smw.add_scalar(tag, scalar_value, walltime=walltime)

    def add_image(
        self, tag: str, img_tensor: Any, walltime: float | None = None, dataformats: str = "CHW"
    ) -> None:
        self.smw.add_image(tag, img_tensor, walltime=walltime, dataformats=dataformats)

    def add_text(self, tag: str, text_string: str, walltime: float | None = None) -> None:
        self.smw.add_text(tag, text_string, walltime=walltime)

    def close(self) -> None:
        self.smw.close()
