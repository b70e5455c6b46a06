"""`chainer-tb run`: a script runs under plain Python, and its Trainers get our extensions.

`startup` goes on the script's PYTHONPATH, so Python itself loads the hook in it. The hook waits
for the script to import Chainer, and then calls `attaching.install`.
"""
