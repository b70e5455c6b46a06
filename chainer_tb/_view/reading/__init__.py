"""Event files and logs as tables.

A run takes three steps: `StoredRun` says where its files are, `RunSummary` keeps what was read from
them, and `Row` is what the table shows.
"""
