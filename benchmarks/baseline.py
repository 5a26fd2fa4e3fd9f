"""The tuned JAX baseline: `jit` of `vmap` of `scan`, in float32, sharing no code with eluderjax.

It keeps a square root of the covariance by Potter's update and, for the UCB rules, each action's
variance by a rank-one downdate. It breaks no ties, and it drifts on long horizons.

As a script it plays the four agents of `linear-2014` and prints their regret.
"""

import argparse
import json
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

PRIOR_VARIANCE = 10.0
OFUL_RIDGE = 0.025
TUNED_BETA = 6.0
AGENTS = ("oful", "gp-ucb", "thompson", "tuned-ucb")


def first_best(scores: jax.Array) -> jax.Array:
    """`argmax` in the form that XLA's CPU back end runs fastest."""
    count = scores.shape[0]
    return jnp.min(jnp.where(scores == scores.max(), jnp.arange(count), count))


def build(agent: str, dim: int, actions: int, horizon: int) -> Callable[[jax.Array], jax.Array]:
    """A compiled function from a batch of keys to each instance's final regret."""
    variance = 1 / OFUL_RIDGE if agent == "oful" else PRIOR_VARIANCE

    def play(key: jax.Array) -> jax.Array:
        feature_key, theta_key, noise_key, sample_key = jax.random.split(key, 4)
        features = jax.random.uniform(feature_key, (dim, actions), minval=-1.0) / dim**0.5
        theta = PRIOR_VARIANCE**0.5 * jax.random.normal(theta_key, (dim,))
        means = theta @ features
        best = means.max()

        def step(state: tuple, inputs: tuple) -> tuple[tuple, None]:
            root, mean, predicted, variances, log_det, regret = state
            t, noise, normals = inputs
            if agent == "thompson":
                scores = (mean + root @ normals) @ features
            else:
                if agent == "oful":
                    radius = jnp.sqrt(log_det) + OFUL_RIDGE**0.5 * jnp.linalg.norm(theta)
                elif agent == "gp-ucb":
                    radius = jnp.sqrt(2 * jnp.log(actions * (t * jnp.pi) ** 2 / 6))
                else:
                    radius = TUNED_BETA**0.5
                scores = predicted + radius * jnp.sqrt(jnp.maximum(variances, 0))
            action = first_best(scores)
            x = features[:, action]
            v = x @ root
            q = v @ v + 1
            gain = root @ v
            surprise = (means[action] + noise - x @ mean) / q
            if agent != "thompson":
                overlap = gain @ features
                predicted += overlap * surprise
                variances -= overlap**2 / q
                log_det += jnp.log(q)
            root -= jnp.outer(gain, v / (q + jnp.sqrt(q)))
            regret += best - means[action]
            return (root, mean + gain * surprise, predicted, variances, log_det, regret), None

        start = (
            variance**0.5 * jnp.eye(dim),
            jnp.zeros(dim),
            jnp.zeros(actions),
            variance * (features**2).sum(0),
            jnp.zeros(()),
            jnp.zeros(()),
        )
        inputs = (  # Drawing ahead of the loop is faster than drawing in it.
            jnp.arange(1, horizon + 1),
            jax.random.normal(noise_key, (horizon,)),
            jax.random.normal(sample_key, (horizon, dim)),
        )
        return jax.lax.scan(step, start, inputs)[0][-1]

    return jax.jit(jax.vmap(play))


def batches(instances: int, batch: int) -> jax.Array:
    """Keys for at least `instances` instances, a row for each call."""
    return jax.random.split(jax.random.key(0), (-(-instances // batch), batch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=1000)
    keys = batches(5000, parser.parse_args().batch)
    regret = {}
    for agent in AGENTS:
        play = build(agent, dim=10, actions=100, horizon=1000)
        regret[agent] = float(np.mean([play(row) for row in keys]))
    print(json.dumps(regret))


if __name__ == "__main__":
    main()
