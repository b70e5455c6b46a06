"""Everything that depends on Chainer's private names and frames."""
