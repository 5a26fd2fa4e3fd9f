import os

import hypothesis

os.environ["MPLBACKEND"] = "agg"
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")
