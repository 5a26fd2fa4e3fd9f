"""A network with one hidden layer, as the mean reward of network.toml."""

import jax.numpy as jnp
import numpy as np


def parameters(dim, hidden):
    """Arrays with the shapes of θ."""
    return {"weights": np.zeros((dim, hidden)), "bias": np.zeros(hidden), "out": np.zeros(hidden)}


def mean(theta, action):
    hidden = jnp.tanh(action @ theta["weights"] + theta["bias"])
    return hidden @ theta["out"] / len(hidden) ** 0.5
