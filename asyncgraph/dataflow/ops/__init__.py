"""One record for each op type, by family, with its builder beside it.

Importing this records the families that any graph may need. The others come with the namespace that builds them, and
`foreign` brings in all.
"""

import importlib

_FAMILIES = """arrays checks choosing control filling functions joining lists math matrices queues randomness reductions
segments slicing updates variables"""

for _family in _FAMILIES.split():
    importlib.import_module("." + _family, __name__)
importlib.import_module(".operators", __name__).install()
