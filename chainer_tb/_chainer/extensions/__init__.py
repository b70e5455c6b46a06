"""One trainer extension a file."""
