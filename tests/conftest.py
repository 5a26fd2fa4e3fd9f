import gc
import os

import hypothesis
import jax
import pytest

os.environ["MPLBACKEND"] = "agg"
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")
gc.set_threshold(100_000)  # most of the time goes to compiling, which makes many lasting objects


@pytest.fixture(scope="session", autouse=True)
def _compile_each_program_once(tmp_path_factory):
    """Many tests build equal programs. Each worker has its own cache, so none reads half a file."""
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("jax")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
