"""Event files: records, appending, rewinding and the lock. Knows nothing of trainers."""
