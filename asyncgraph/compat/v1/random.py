"""`tf.random`."""

from ...dataflow.ops import entropies, randomness

categorical, multinomial, gamma = randomness.categorical, randomness.multinomial, randomness.random_gamma
normal, truncated_normal, uniform = randomness.random_normal, randomness.truncated_normal, randomness.random_uniform
shuffle, set_random_seed = randomness.random_shuffle, randomness.set_random_seed
log_uniform_candidate_sampler = entropies.log_uniform_candidate_sampler

__all__ = [
    "categorical", "gamma", "log_uniform_candidate_sampler", "multinomial", "normal", "set_random_seed", "shuffle",
    "truncated_normal", "uniform",
]  # fmt: skip
