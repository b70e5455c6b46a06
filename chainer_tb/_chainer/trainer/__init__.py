"""What our extensions need from a trainer: its iterations, its log, triggers and snapshots."""
