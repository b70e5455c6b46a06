"""Event files: records, the writer, rewinding and the lock. Knows nothing of trainers."""
