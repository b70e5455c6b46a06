"""A run's folder as a whole: its events, its projector data and its configuration."""
