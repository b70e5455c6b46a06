"""Curves from a script that has no Trainer, under `chainer-tb run`.

`loop_watch.py` hears of the script's functions, backward passes, updates and files.
`attribution.py` works out what each loss and accuracy is, and `loop_run.py` writes that through a
`Writer`.
"""
