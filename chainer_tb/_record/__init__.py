"""Values in, a run's folder out. `Recorder` owns the folder, and the writers use it."""
