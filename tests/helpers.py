"""Float64 NumPy oracles, and short ways to build problems."""

import jax
import jax.numpy as jnp
import numpy as np

import eluderjax as ej
from eluderjax.protocols import Observation, Offer, Problem


def problem(dim, *, sd=1.0, norm=1.0, reach=1.0, horizon=100, actions=None, **prior):
    return Problem(
        ej.classes.Linear(dim, norm, reach),
        ej.classes.GaussianPrior(dim, **prior),
        ej.classes.GaussianNoise(sd),
        horizon,
        actions,
        None if actions is None else len(actions),
    )


def offer(features):
    count = len(features)
    return Offer(jnp.arange(count), jnp.asarray(features, float), jnp.ones(count, bool))


@jax.jit
def feed(estimator, setting, xs, ys):
    """The estimator's state after these observations."""

    def step(state, pair):
        return estimator.update(state, Observation(jnp.int32(0), *pair)), None

    data = (jnp.asarray(xs, float), jnp.asarray(ys, float))
    return jax.lax.scan(step, estimator.init(setting), data)[0]


def keys(count, seed=0):
    return jax.random.split(jax.random.key(seed), count)


def posterior(xs, ys, mean, covariance, sd):
    """The mean and the covariance of Bayesian linear regression."""
    xs, ys, prior = np.asarray(xs, float), np.asarray(ys, float), np.linalg.inv(covariance)
    result = np.linalg.inv(prior + xs.T @ xs / sd**2)
    return result @ (prior @ mean + xs.T @ ys / sd**2), result


def variances(features, covariance):
    return np.einsum("ki,ij,kj->k", features, covariance, features)


def assert_mean(samples, expected, errors=4):
    """The samples' mean is within so many standard errors of `expected`."""
    samples = np.asarray(samples, float)
    stderr = samples.std(0, ddof=1) / np.sqrt(len(samples))
    assert np.all(np.abs(samples.mean(0) - expected) <= errors * stderr), samples.mean(0)


@jax.jit
def play(estimator, setting, ids, ys, key=None):
    """The estimator's state after these plays of the problem's fixed actions."""
    actions = jnp.asarray(setting.actions, float)

    def step(state, inputs):
        t, action, reward = inputs
        step_key = None if key is None else ej.random.fold(key, t)
        return estimator.update(state, Observation(action, actions[action], reward), step_key), None

    data = (jnp.arange(len(ids)), jnp.asarray(ids, jnp.int32), jnp.asarray(ys, float))
    return jax.lax.scan(step, estimator.init(setting, key), data)[0]


def fixed(function_class, prior, noise, actions, horizon=100):
    """A problem on fixed actions: their features, or how many numbered ones there are."""
    actions = np.arange(actions, dtype=float)[:, None] if np.ndim(actions) == 0 else actions
    return Problem(function_class, prior, noise, horizon, np.asarray(actions, float), len(actions))


def call(method, *arguments):
    """A piece's method under `jit`, compiled once for all pieces of one shape."""
    return jax.jit(method.__func__)(method.__self__, *arguments)


def bounds(estimator, state, setting):
    return map(np.asarray, call(estimator.bounds, state, offer(setting.actions)))


def draws(estimator, state, count):
    sample = jax.jit(jax.vmap(type(estimator).sample, (None, None, 0)))
    return np.asarray(sample(estimator, state, keys(count)))
