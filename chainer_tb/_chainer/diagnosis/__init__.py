"""Why a run is slow, and why it diverged. The extensions only hook these into a trainer."""
