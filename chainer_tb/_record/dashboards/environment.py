"""What a run was started from: the git commit, its own code and the library versions."""

from __future__ import annotations

import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from ..._base.masking import mask_settings
from ..._base.version import __version__
from ..own_code import checksums
from .hparams import RECORDED, RECORDED_OF_LOOP


def describe(hparams: dict[str, Any]) -> dict[str, Any]:
    """The sections of a run's configuration."""
    versions = {"python": platform.python_version(), "chainer_tb": __version__}
    for name in ("chainer", "numpy", "cupy", "tensorboardX"):
        if hasattr(sys.modules.get(name), "__version__"):
            versions[name] = sys.modules[name].__version__
    # Without hyperparameters of the user's, a run should not have to wait for git.
    is_all_ours = hparams.keys() in ({RECORDED}, {RECORDED_OF_LOOP})
    folders = () if is_all_ours else (_script_folder(), Path())
    repository = next(filter(_is_in_repository, folders), None)
    git = repository and _git(repository)
    return {"hparams": hparams, "git": git, "code": checksums(), "versions": versions}


def _is_in_repository(folder: Path) -> bool:
    """Starting git only to hear that it is not takes longer than all else at start-up."""
    folder = Path(os.path.realpath(folder))
    marks = (os.path.join(each, ".git") for each in (folder, *folder.parents))
    return "GIT_DIR" in os.environ or any(map(os.path.exists, marks))


def _script_folder() -> Path:
    """The folder of the main script, unless that is an installed tool such as a test runner."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if script is None:
        return Path()
    folder = Path(script).resolve().parent
    installed = "site-packages" in folder.parts or folder.parent == Path(sys.prefix).resolve()
    return Path() if installed else folder


def _git(folder: Path) -> dict[str, Any] | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    lines = done.stdout.decode(errors="replace").splitlines()
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    return {
        "commit": headers.get("branch.oid"),
        "branch": mask_settings(headers.get("branch.head")),
        "dirty": len(lines) > len(headers),
    }
