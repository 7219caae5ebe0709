"""TensorFlow's option messages. Any field may be set; only the timeouts have an effect."""

from __future__ import annotations

from typing import Any


class _Options:
    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, {} if name == "device_count" else _Options())


class ConfigProto(_Options):
    operation_timeout_in_ms = 0


class RunOptions(_Options):
    timeout_in_ms = 0
    NO_TRACE, SOFTWARE_TRACE, HARDWARE_TRACE, FULL_TRACE = range(4)


class RunMetadata(_Options):
    pass


class GPUOptions(_Options):
    pass


class GraphOptions(_Options):
    pass


class OptimizerOptions(_Options):
    L0, L1 = -1, 0
    OFF, DEFAULT, ON_1, ON_2 = -1, 0, 1, 2
