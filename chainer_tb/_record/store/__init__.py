"""Event files on disk: appending, rewinding, setting aside and the lock."""
