"""One table entry an op type: its signature, NumPy kernel and shape rule; and every op's effects."""

from . import arrays, control, math, queues, randomness, slicing, summaries, variables

__all__ = ["arrays", "control", "math", "queues", "randomness", "slicing", "summaries", "variables"]
