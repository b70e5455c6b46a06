"""Writes values to a run's folder. `Recorder` owns the folder, and the writers use it."""
