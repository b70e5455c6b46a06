"""Everything that knows Chainer. Importing this imports Chainer, or says how to install it."""

from .._base.extras import import_extra

import_extra("chainer.training")
