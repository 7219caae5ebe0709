"""`tf.nn`."""

from ..ops import nn
from ..ops.nn import *

__all__ = []
__all__ += nn.__all__
