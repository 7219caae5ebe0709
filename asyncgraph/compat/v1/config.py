"""TensorFlow's option messages. Any field may be set; only the timeouts have an effect."""

from __future__ import annotations

from typing import Any

__all__ = [
    "ConfigProto", "GPUOptions", "GraphOptions", "OptimizerOptions", "RunMetadata", "RunOptions",
]  # fmt: skip


class _Options:
    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, {} if name == "device_count" else _Options())


class ConfigProto(_Options):
    """A session's options. `operation_timeout_in_ms` limits each run; the rest are ignored."""

    operation_timeout_in_ms = 0


class RunOptions(_Options):
    """A run's options. `timeout_in_ms` limits it; the rest are ignored."""

    timeout_in_ms = 0
    NO_TRACE, SOFTWARE_TRACE, HARDWARE_TRACE, FULL_TRACE = range(4)


class RunMetadata(_Options):
    """Accepted, and left empty."""


class GPUOptions(_Options):
    """Accepted and ignored."""


class GraphOptions(_Options):
    """Accepted and ignored."""


class OptimizerOptions(_Options):
    """Accepted and ignored: the graph is never rewritten."""

    L0, L1 = -1, 0
    OFF, DEFAULT, ON_1, ON_2 = -1, 0, 1, 2
