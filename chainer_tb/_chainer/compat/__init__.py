"""Everything that depends on Chainer's insides. Importing this makes Chainer importable."""

from .stack import import_chainer

import_chainer()
