"""Why a model does not learn.

`inspection.py` looks closely at some updates, and passes what it sees to each of the `checks`.
"""
