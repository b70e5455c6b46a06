"""The chainer-tb command."""
