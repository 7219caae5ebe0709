"""One record for each op type, by family, with its builder beside it. Importing this fills the table."""

import importlib

# `foreign` comes last: it describes the types that no family can run.
_FAMILIES = """arrays checkpoints checks choosing control convolutions descent entropies filling functions joining
linear_algebra lists math matrices nn normalizing queues randomness reductions segments slicing summaries texts
updates variables foreign"""

for _family in _FAMILIES.split():
    importlib.import_module("." + _family, __name__)
importlib.import_module(".operators", __name__).install()
