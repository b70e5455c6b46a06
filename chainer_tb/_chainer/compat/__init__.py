"""Everything that depends on Chainer's insides. Importing this makes Chainer importable."""

from ..._base.chainer_import import import_chainer

import_chainer()
