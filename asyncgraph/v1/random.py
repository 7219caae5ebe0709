"""`tf.random`."""

from ..ops.randomness import random_shuffle as shuffle
from ..ops.randomness import set_random_seed
from .initializers import random_normal as normal
from .initializers import random_uniform as uniform
from .initializers import truncated_normal

__all__ = ["normal", "set_random_seed", "shuffle", "truncated_normal", "uniform"]
