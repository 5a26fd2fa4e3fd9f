"""Trying the GPU kernel on a tiny run against the JAX path, before it is trusted.

Two right paths part when rounding splits a near-tie, and on some problems that happens in round 1
of every instance. So the JAX path plays second, and takes the kernel's action at a near-tie.
"""

import threading
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from eluderjax import random
from eluderjax.agents.rule import Rule
from eluderjax.errors import InputError
from eluderjax.inference.ellipsoids import EllipsoidState
from eluderjax.inference.tracking import REFRESH_ROUNDS
from eluderjax.kernels.gpu.variant import Variant
from eluderjax.kernels.player import Outcome
from eluderjax.piece import Piece
from eluderjax.protocols import Observation, Offer, Problem
from eluderjax.simulation.jax_path import JaxPlayer
from eluderjax.simulation.stretch_player import precision

SEED, INSTANCES, ROUNDS = 0, 32, REFRESH_ROUNDS + 8
NEAR = 1e-4  # a score this near the best, as a share of the largest in size, is a near-tie
TOLERANCE = 1e-3  # of a value, as a share of its scale
ESTIMATE_TOLERANCE = 0.1  # of a diagnostic, which may be an estimate of rounding itself
MOST_PARTED = 4  # instances, since rounding can also tip a draw, a reward or a set's boundary

_verdicts: dict[tuple[str, Variant], str | None] = {}
_lock = threading.Lock()


def fault(variant: Variant, env: Any, agent: Any, device: Any) -> str | None:
    """Why this variant cannot be used on this kind of device, or None if it can.

    The first pair that needs a variant tries it, and the verdict stands for the process.
    """
    with _lock:
        if (device.device_kind, variant) not in _verdicts:
            _verdicts[device.device_kind, variant] = _try(variant, env, agent, device)
        return _verdicts[device.device_kind, variant]


def _try(variant: Variant, env: Any, agent: Any, device: Any) -> str | None:
    try:
        from eluderjax.kernels.gpu.launch import Kernel
    except Exception as error:  # a broken CUDA library can raise anything
        return (
            f"the GPU kernel needs CuPy, which did not load ({_gist(error)}). Install "
            "eluderjax[cuda], or eluderjax[cuda13] for CUDA 13"
        )
    records = {name: name for name in ("action", "reward", *["width"] * hasattr(agent, "bounds"))}
    rounds = np.arange(1, ROUNDS + 1)
    try:
        with precision(variant.dtype):
            kernel = Kernel(variant, env, agent, SEED, rounds, records, [device])
        kernel.compile()
        fused = kernel.play(0, INSTANCES)
    except InputError:
        raise
    except Exception as error:  # CuPy's errors share no narrower class
        return f"the GPU kernel did not compile or run on the {device.device_kind} ({_gist(error)})"
    if isinstance(agent, Rule):
        agent = Follower(agent, fused.records["action"], random.hash_seed(SEED)[0])
    reference = JaxPlayer(env, agent, SEED, rounds, records, variant.dtype, INSTANCES)
    reference.compile()
    differing = differences(fused, reference.play(0, INSTANCES))
    parted = np.any(list(differing.values()), axis=0).sum()
    if parted <= MOST_PARTED:
        return None
    names = ", ".join(name for name, differs in differing.items() if differs.any())
    return (
        f"in a trial on the {device.device_kind} the GPU kernel differed from the JAX path in "
        f"{parted} of {INSTANCES} instances ({names}). Unless this problem needs float64, that is "
        "a bug: please report it"
    )


def differences(fused: Outcome, reference: Outcome) -> dict[str, np.ndarray]:
    """For each quantity, the instances in which it differs by more than rounding explains."""
    sound = np.isfinite(reference.regret)  # what follows a failure means nothing

    def size(values: np.ndarray) -> np.ndarray:
        return np.abs(np.where(np.isfinite(values) & sound, values, 0)).max(1, keepdims=True)

    def differs(mine: np.ndarray, theirs: np.ndarray, slack: Any, where: Any = True) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            close = np.where(
                np.isfinite(theirs), np.abs(mine - theirs) <= slack, ~np.isfinite(mine)
            )
        return (~close & where).reshape(len(mine), -1).any(1)

    rewards = size(reference.records["reward"])  # each other value is a difference of such sizes
    found = {}
    for name, theirs in reference.records.items():
        slack = 0 if name == "action" else TOLERANCE * (rewards + np.abs(theirs))
        found[name] = differs(fused.records[name], theirs, slack, sound)
    slack = TOLERANCE * (rewards + np.abs(reference.regret))
    found["regret"] = differs(fused.regret, reference.regret, slack)
    slack = TOLERANCE * (rewards[:, 0] + np.abs(reference.uniform_regret))
    found["uniform regret"] = differs(fused.uniform_regret, reference.uniform_regret, slack)
    for name, theirs in reference.diagnostics.items():
        slack = ESTIMATE_TOLERANCE * np.abs(theirs)
        found[name] = differs(fused.diagnostics[name], theirs, slack, sound[:, -1])
    return found


class _Following(NamedTuple):
    inner: Any
    script: Array  # [rounds]: the kernel's actions in this instance
    rounds: Array  # [] int32


class Follower(Piece):
    """Plays as `agent` does, except that at a near-tie it plays the kernel's action.

    It breaks an exact tie itself, so the kernel's way of doing that is checked too.
    """

    agent: Any
    actions: Any  # [instances, rounds]
    first_word: Any  # of instance 0's keys

    def init(self, problem: Problem, key: Array) -> _Following:
        script = jnp.asarray(self.actions)[jax.random.key_data(key)[0] - self.first_word]
        return _Following(self.agent.init(problem, key), script, jnp.int32(0))

    def act(self, state: _Following, offer: Offer, key: Array) -> tuple[Array, _Following]:
        scores = self.agent._scores(state.inner, offer, key)
        near = scores >= scores.max() - NEAR * jnp.abs(scores).max()
        scripted = near & (offer.ids == state.script[state.rounds])
        unlike = scores < scores.max()
        if isinstance(state.inner.belief, EllipsoidState):  # rounding alone can make widths equal
            unlike |= (offer.features != offer.features[scores.argmax()]).any(1)
        follows = scripted.any() & (near & unlike).any()
        return jnp.where(follows, scripted.argmax(), random.argmax(key, scores)), state

    def update(self, state: _Following, observation: Observation, key: Array) -> _Following:
        inner = self.agent.update(state.inner, observation, key)
        return _Following(inner, state.script, state.rounds + 1)

    def bounds(self, state: _Following, offer: Offer) -> tuple[Array, Array]:
        return self.agent.bounds(state.inner, offer)

    def diagnostics(self, state: _Following) -> dict[str, Array]:
        return self.agent.diagnostics(state.inner)


def _gist(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip("= ")]
    telling = next((line for line in lines if "error" in line.lower()), "".join(lines[:1]))
    return f"{type(error).__name__}: {telling[:300]}"
