"""Each check is a small class. To add one, subclass `Check` and list it in `inspection.py`."""
