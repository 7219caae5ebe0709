"""`tf.initializers`."""

from . import initial_values as _

constant, ones, zeros = _.constant_initializer, _.ones_initializer, _.zeros_initializer
glorot_normal, glorot_uniform = _.glorot_normal_initializer, _.glorot_uniform_initializer
random_normal, random_uniform = _.random_normal_initializer, _.random_uniform_initializer
truncated_normal, variance_scaling = _.truncated_normal_initializer, _.variance_scaling_initializer
global_variables, local_variables = _.global_variables_initializer, _.local_variables_initializer
orthogonal, variables = _.orthogonal_initializer, _.variables_initializer

__all__ = [
    "constant", "global_variables", "glorot_normal", "glorot_uniform", "local_variables", "ones", "orthogonal",
    "random_normal", "random_uniform", "truncated_normal", "variables", "variance_scaling", "zeros",
]  # fmt: skip
