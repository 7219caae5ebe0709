"""The switches that TensorFlow 2 scripts flip to get TensorFlow 1's behaviour."""

from __future__ import annotations

from ...dataflow.ops.variables import Variable

__all__ = [
    "disable_control_flow_v2", "disable_eager_execution", "disable_resource_variables", "disable_v2_behavior",
    "enable_resource_variables", "executing_eagerly",
]  # fmt: skip


def disable_v2_behavior() -> None:
    """Does nothing: graphs and ref variables are the default here."""


def disable_eager_execution() -> None:
    """Does nothing: there is no eager mode."""


def executing_eagerly() -> bool:
    """Always False."""
    return False


def enable_resource_variables() -> None:
    """Make resource variables the default, for the whole process."""
    Variable._is_resource_by_default = True


def disable_resource_variables() -> None:
    """Make ref variables the default, as they are at first."""
    Variable._is_resource_by_default = False


def disable_control_flow_v2() -> None:
    """Does nothing: `cond` and `while_loop` are always built from Switch and Merge."""
