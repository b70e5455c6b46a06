"""Why a model does not learn.

`inspection.py` traces some updates, and passes what it sees to each of the `checks`.
"""
