"""`tf.random`."""

from ..builders.randomness import random_normal as normal
from ..builders.randomness import random_shuffle as shuffle
from ..builders.randomness import random_uniform as uniform
from ..builders.randomness import set_random_seed, truncated_normal

__all__ = ["normal", "set_random_seed", "shuffle", "truncated_normal", "uniform"]
