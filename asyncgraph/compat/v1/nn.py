"""`tf.nn`."""

from typing import TYPE_CHECKING

from ...dataflow.ops import convolutions, entropies, nn, normalizing
from ...dataflow.ops.convolutions import *
from ...dataflow.ops.entropies import *
from ...dataflow.ops.nn import *
from ...dataflow.ops.normalizing import *
from . import rnn
from .namespace import namespace
from .rnn import *

if TYPE_CHECKING:
    from . import rnn_cell as rnn_cell
else:
    rnn_cell = namespace("rnn_cell")

__all__ = ["rnn_cell"]
__all__ += convolutions.__all__
__all__ += entropies.__all__
__all__ += nn.__all__
__all__ += normalizing.__all__
__all__ += rnn.__all__
