"""tb_chainer's module of this name, for scripts that import it.

Example::

    from chainer_tb.utils import make_grid
"""

from ._record.writers.grids import make_grid

__all__ = ["make_grid"]
