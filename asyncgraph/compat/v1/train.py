"""`tf.train`."""

from . import averages, coordination, inputs, optimizers, saver, steps
from .averages import *
from .coordination import *
from .inputs import *
from .optimizers import *
from .saver import *
from .steps import *

__all__ = []
__all__ += averages.__all__
__all__ += coordination.__all__
__all__ += inputs.__all__
__all__ += optimizers.__all__
__all__ += saver.__all__
__all__ += steps.__all__
