"""A loop written for tensorboardX, with only its import changed: OUT START STOP [kill]."""

import os
import signal
import sys

from chainer_tb import SummaryWriter

import chainer.functions as F
import numpy as np

writer = SummaryWriter(sys.argv[1])
writer.add_text("command", " ".join(sys.argv))
for step in range(int(sys.argv[2]), int(sys.argv[3])):
    writer.add_scalar("loss", F.sum(np.float32([1 / (step + 1)])), step)
    if step % 4 == 3:
        writer.add_scalars("accuracy", {"train": step, "test": -step}, step // 4)
if sys.argv[4:]:
    os.kill(os.getpid(), signal.SIGKILL)
