"""Reads result folders: log files, `read`, `compare` and the board."""
