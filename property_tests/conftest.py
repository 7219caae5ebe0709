import os

import hypothesis

hypothesis.settings.register_profile(
    "laws", max_examples=int(os.environ.get("EXAMPLES", 100)), deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("laws")
