"""Log entries: choosing keys, turning entries into curves, reading log files."""
