"""Event files and logs, back as points and tables. It takes no lock and writes nothing."""
