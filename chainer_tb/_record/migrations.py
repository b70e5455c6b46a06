"""Reads the forms of data that only version 0.1.0 wrote, when a snapshot or a folder is opened."""

from __future__ import annotations

from typing import Any

from .status import Status
from .values.text import unescape


def upgrade_state(saved: dict[str, Any]) -> dict[str, Any]:
    """Takes an extension's state from a snapshot."""
    if "total" in saved and "iterations" not in saved:
        # ProfileReport's total lacked the parts of the update, so it starts again.
        saved["total"] = {}
    place = saved.get("place", {})
    if place.get("steps", {}).keys() & place.get("reported", {}).keys():
        # A key had both reported and logged points. Without settings, the log is drawn anew.
        place["settings"] = None
    return saved


def upgrade_status(status: Status, crash_page: str) -> Status:
    """An old status does not name the exception, so this takes it from the crash page."""
    if status.word != "failed" or status.error:
        return status
    lines = unescape(crash_page).rpartition("Traceback (most recent call last):")[2].splitlines()
    return status._replace(error=next((line for line in lines if line[:1].strip()), ""))


def has_no_marker(embedding: dict[str, Any]) -> bool:
    """An embedding in a folder called STEP-TOKEN has no event that says when it was written."""
    return "-" in embedding["folder"]
