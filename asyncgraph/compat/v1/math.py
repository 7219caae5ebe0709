"""`tf.math`."""

from ...dataflow.ops import math, matrices, reductions, segments
from ...dataflow.ops.clipping import clip_by_value
from ...dataflow.ops.math import *
from ...dataflow.ops.math import div_no_nan as divide_no_nan
from ...dataflow.ops.matrices import *
from ...dataflow.ops.nn import in_top_k, log_softmax, softmax, softplus, top_k
from ...dataflow.ops.normalizing import l2_normalize
from ...dataflow.ops.reductions import *
from ...dataflow.ops.segments import *

__all__ = ["clip_by_value", "divide_no_nan", "in_top_k", "l2_normalize", "log_softmax", "softmax", "softplus", "top_k"]
__all__ += math.__all__
__all__ += matrices.__all__
__all__ += reductions.__all__
__all__ += segments.__all__
