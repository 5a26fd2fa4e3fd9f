"""Thompson sampling on the standard workloads, one instance at a time, in float64."""

from collections.abc import Callable

import bayesianbandits
import numpy as np
import pymab
from pymab.distributions import BernoulliReward
from pymab.policies import BernoulliThompsonSamplingPolicy
from scipy.special import expit

DIM, ACTIONS, HORIZON, PRIOR_VARIANCE = 10, 100, 1000, 10.0
LOGISTIC_VARIANCE, ARMS, REPLICATES = 4.0, 10, 10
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
    learner = bayesianbandits.NormalRegressor(alpha=1 / PRIOR_VARIANCE, beta=1.0)
    return _play_library(learner, lambda action: rng.normal(means[action], size=1), features, rng)


def _play_library(
    learner: object, pay: Callable, features: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """bayesianbandits, with one model that all arms share."""
    agent = bayesianbandits.LipschitzContextualAgent(
        arms=[bayesianbandits.Arm(action) for action in range(ACTIONS)],
        policy=bayesianbandits.ThompsonSampling(),
        arm_featurizer=bayesianbandits.FunctionArmFeaturizer(
            lambda _, actions: features[actions].T[None]
        ),
        learner=learner,
        random_seed=rng,
    )
    context, played = np.zeros((1, 1)), np.empty(HORIZON, int)
    for t in range(HORIZON):
        (played[t],) = agent.pull(context)
        agent.update(context, pay(played[t]))
    return played


def regrets(peer: Peer, instances: int, rng: np.random.Generator) -> np.ndarray:
    """The final regret of new instances."""
    result = np.empty(instances)
    for i in range(instances):
        features = rng.uniform(-1, 1, (ACTIONS, DIM)) / DIM**0.5
        means = features @ rng.normal(0, PRIOR_VARIANCE**0.5, DIM)
        result[i] = (means.max() - means[peer(features, means, rng)]).sum()
    return result


def logistic_regrets(instances: int, rng: np.random.Generator) -> np.ndarray:
    """bayesianbandits on the logistic workload, with its online Laplace posterior."""
    result = np.empty(instances)
    for i in range(instances):
        features = rng.uniform(-1, 1, (ACTIONS, DIM)) / DIM**0.5
        means = expit(features @ rng.normal(0, LOGISTIC_VARIANCE**0.5, DIM))
        learner = bayesianbandits.BayesianGLM(alpha=1 / LOGISTIC_VARIANCE, link="logit")
        played = _play_library(learner, lambda a, p=means: rng.binomial(1, p[a], 1), features, rng)
        result[i] = (means.max() - means[played]).sum()
    return result


def bernoulli_regrets(draws: int, rng: np.random.Generator) -> np.ndarray:
    """pymab's Rust back end. It takes one set of means a call, so each is played several times."""
    regrets = []
    for seed in range(draws):
        result = pymab.Experiment(
            environment=pymab.BanditEnvironment(rng.random(ARMS), reward_model=BernoulliReward()),
            policies={"thompson": BernoulliThompsonSamplingPolicy(n_arms=ARMS)},
            config=pymab.ExperimentConfig(HORIZON, REPLICATES, seed, backend="rust"),
        ).run()
        regrets.append((result.arm_means.max(-1) - result.expected_rewards[..., 0]).sum(1))
    return np.concatenate(regrets)
