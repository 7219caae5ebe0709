"""`tf.math`."""

from ..ops import math, matrices, reductions
from ..ops.math import *
from ..ops.matrices import *
from ..ops.reductions import *

__all__ = []
__all__ += math.__all__
__all__ += matrices.__all__
__all__ += reductions.__all__
