"""Thompson sampling on the standard workload, one instance at a time, in float64."""

from collections.abc import Callable

import bayesianbandits
import numpy as np

DIM, ACTIONS, HORIZON, PRIOR_VARIANCE = 10, 100, 1000, 10.0
Peer = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


def numpy_loop(features: np.ndarray, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sherman–Morrison updates, and a Cholesky factor in each round."""
    covariance, target = PRIOR_VARIANCE * np.eye(DIM), np.zeros(DIM)
    normals, noise = rng.standard_normal((HORIZON, DIM)), rng.standard_normal(HORIZON)
    played = np.empty(HORIZON, int)
    for t in range(HORIZON):
        theta = covariance @ target + np.linalg.cholesky(covariance) @ normals[t]
        action = played[t] = (features @ theta).argmax()
        x = features[action]
        gain = covariance @ x
        covariance -= np.outer(gain, gain / (1 + x @ gain))
        target += (means[action] + noise[t]) * x
    return played


def library(features: np.ndarray, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """bayesianbandits, with one model that all arms share."""
    agent = bayesianbandits.LipschitzContextualAgent(
        arms=[bayesianbandits.Arm(action) for action in range(ACTIONS)],
        policy=bayesianbandits.ThompsonSampling(),
        arm_featurizer=bayesianbandits.FunctionArmFeaturizer(
            lambda _, actions: features[actions].T[None]
        ),
        learner=bayesianbandits.NormalRegressor(alpha=1 / PRIOR_VARIANCE, beta=1.0),
        random_seed=rng,
    )
    context, played = np.zeros((1, 1)), np.empty(HORIZON, int)
    for t in range(HORIZON):
        (played[t],) = agent.pull(context)
        agent.update(context, rng.normal(means[played[t]], size=1))
    return played


def regrets(peer: Peer, instances: int, rng: np.random.Generator) -> np.ndarray:
    """The final regret of new instances."""
    result = np.empty(instances)
    for i in range(instances):
        features = rng.uniform(-1, 1, (ACTIONS, DIM)) / DIM**0.5
        means = features @ rng.normal(0, PRIOR_VARIANCE**0.5, DIM)
        result[i] = (means.max() - means[peer(features, means, rng)]).sum()
    return result
