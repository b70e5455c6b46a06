"""Folders in, answers out: log files, `read`, `compare` and the board."""
