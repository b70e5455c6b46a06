"""A run's folder as a whole: its state, tags, curves, charts, configuration and projector."""
