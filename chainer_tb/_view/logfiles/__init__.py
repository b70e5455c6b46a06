"""Log files: finding them, reading them and converting them to runs."""
