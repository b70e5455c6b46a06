"""A folder for PYTHONPATH. Nothing here is imported under this package's name."""
