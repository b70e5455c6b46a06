"""``python -m chainer_tb`` is the chainer-tb command."""

import sys

from ._cli.main import main

sys.exit(main())
