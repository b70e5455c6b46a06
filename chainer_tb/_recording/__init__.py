"""`Recorder`, which owns a run's folder, with its queue, its two policies and its state."""
