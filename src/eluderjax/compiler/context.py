"""Whether JAX is tracing a function for this compiler, and not for XLA."""

import jax

# `with COMPILING(True):` sets it, and `COMPILING.value` reads it. JAX keeps the traces apart.
COMPILING = jax.make_user_context(False)
