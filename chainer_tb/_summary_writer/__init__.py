"""tensorboardX's and tb_chainer's writer, as an adapter over `Writer`."""
