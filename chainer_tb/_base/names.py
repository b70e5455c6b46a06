"""The names of tags, files and folders that both the writing and the reading side know."""

from __future__ import annotations

#: The tags of the Text pages that explain a run. The board's `shared.js` has a label for each.
CRASH_PAGE = "chainer_tb/crash"
NON_FINITE_PAGE = "chainer_tb/non_finite"
PROFILE_PAGE = "profile/links"
LEARNING_PAGE = "chainer_tb/learning"
#: The first line of that page, unless it has a finding.
NO_FINDING = "No fault was found."
#: It gives the source line behind each curve of an unedited loop.
SOURCES_PAGE = "chainer_tb/sources"

#: The files of one embedding.
VECTORS, LABELS, SPRITE = "vectors.tsv", "labels.tsv", "sprite.png"

#: A run's folder in a result folder. Further runs there are `tb-2` or `tb-scores.txt`.
RUN_FOLDER = "tb"


def run_folder(suffix: object) -> str:
    return f"{RUN_FOLDER}-{suffix}"


def suffix_of(folder: str) -> str | None:
    """The part of the name after `tb-`. It is empty for `tb`, and None for other names."""
    start, _, suffix = folder.partition("-")
    return suffix if start == RUN_FOLDER and (suffix or folder == start) else None
