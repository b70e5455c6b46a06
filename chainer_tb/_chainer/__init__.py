"""Everything that knows Chainer."""
