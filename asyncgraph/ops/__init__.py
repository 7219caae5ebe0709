"""One record for each op type, by family, with its builder beside it. Importing this fills the table."""

from . import arrays, checks, control, functions, math, matrices, nn, queues, randomness, reductions  # isort: skip
from . import slicing, summaries, updates, variables  # isort: skip
from . import foreign, operators  # isort: skip

operators.install()
__all__ = [
    "arrays", "checks", "control", "foreign", "functions", "math", "matrices", "nn", "queues", "randomness",
    "reductions", "slicing", "summaries", "updates", "variables",
]  # fmt: skip
