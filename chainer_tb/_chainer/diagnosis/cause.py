"""The cause of a NaN or Inf, as the user is told it."""

from __future__ import annotations

from typing import NamedTuple, Sequence

UNKNOWN = "The cause of the NaN or Inf is not known"


class Diagnosis(NamedTuple):
    """`cause` and `advice` are a sentence each."""

    cause: str
    advice: str
    facts: Sequence[tuple[str, str]] = ()
    #: Numbers that had blown up earlier would explain it.
    may_be_overflow: bool = False

    @property
    def finding(self) -> str:
        """`cause` without the opening words that say that it is not known."""
        return self.cause.replace(f"{UNKNOWN}: ", "")
