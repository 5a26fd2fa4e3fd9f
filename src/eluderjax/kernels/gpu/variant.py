"""Which runs the GPU kernel can play, and what it is specialised on for each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from eluderjax import agents, environments, inference
from eluderjax.agents.optimism import Optimist
from eluderjax.errors import size_text
from eluderjax.inference.model import link_of
from eluderjax.kernels import support

WARP = 32
TEAMS = (4, 8, 16, 32)
SHARED_BYTES = 48 * 1024  # what a block may have on every card
FACTOR_REGISTERS = 130  # of a lane's 255
MOST_DIM = 32
MOST_FUNCTIONS = 2**14
MOST_ENTRIES = 2**16  # of an offer; past that, a matrix product scores a shared table faster
ROWS_PER_LANE = 64  # past that, a wider team shortens a round
FINITE_RULES = ("finite_sampler", "finite_optimist")
GAUSSIAN_RULES = ("plugin", "ellipsoid")


class Variant(NamedTuple):
    """All that a compiled kernel depends on. It holds shapes and kinds, but no numeric setting."""

    dtype: str
    pool: str  # the file in `cuda/` that holds the actions
    rule: str  # the file that holds the agent
    dim: int
    actions: int
    offered: int
    drawn: bool  # whether each instance has its own features or table
    fresh: bool = False
    logistic: bool = False
    truth_cut: bool = False  # whether θ's prior is cut to a ball
    truths: int = 0  # the functions of the environment's finite class
    functions: int = 0  # those of the agent's
    own_class: bool = False
    samples: bool = False
    cut: bool = False  # whether the agent's draws are cut to a ball
    counting: bool = False  # whether the agent's likelihood is Bernoulli

    @property
    def spread(self) -> int:
        """The lanes that share one factor: the fewest that have registers for it."""
        words = 2 * np.dtype(self.dtype).itemsize // 4  # an entry and its excess

        def registers(lanes: int) -> int:
            return words * sum(self.dim // lanes + 1 - i // lanes for i in range(self.dim))

        return next((n for n in (1, *TEAMS) if registers(n) <= FACTOR_REGISTERS), WARP)

    @property
    def team(self) -> int:
        """The lanes that play one instance."""
        if self.pool == "tabled":
            return WARP
        least = max(self.spread, self.offered / ROWS_PER_LANE)
        return next((n for n in TEAMS if n >= least and self._shared(n) <= SHARED_BYTES), WARP)

    @property
    def shared_bytes(self) -> int:
        """An upper bound on the shared memory of a block, which is one warp."""
        return self._shared(self.team)

    def _shared(self, team: int) -> int:
        real, rows = np.dtype(self.dtype).itemsize, -(-self.actions // team) * WARP
        subset = self.offered < self.actions
        size = 64  # for alignment
        if self.pool == "featured" and self.drawn:
            size += rows * self.dim * real
        if subset:
            size += 4 * (self.offered + -(-self.actions // 32)) * (WARP // team)
        if self.rule == "ellipsoid" and not (subset or self.fresh):
            size += 3 * rows * real
        if self.rule in FINITE_RULES:
            copies = 1 + (self.rule == "finite_optimist")
            size += (copies * self.functions + (3 + copies) * self.actions) * real
        return size


def choose(env: Any, agent: Any, records: Mapping[str, Any], dtype: str) -> Variant | str:
    """The kernel for this run, or else why there is none."""
    if type(agent) is agents.FeelGoodThompson:
        return "the GPU kernel has no FeelGoodThompson"
    if lacking := support.obstacle(env, agent, records):
        return f"the GPU kernel has no {lacking}"
    env = support.played(env)
    variant = _blind(env, dtype)
    if type(agent) is not agents.Uniform:
        estimator = agent.estimator(support.shared_problem(env, 1))
        variant = (_finite if variant.pool == "tabled" else _gaussian)(
            variant, env, agent, estimator
        )
    return obstacle(variant) or variant


def obstacle(variant: Variant) -> str | None:
    """Why this kernel does not fit on the chip, or None if it does."""
    for what, count, most in (
        ("features", variant.dim, MOST_DIM),
        ("functions", max(variant.truths, variant.functions), MOST_FUNCTIONS),
        ("offered actions × features", variant.offered * variant.dim, MOST_ENTRIES),
    ):
        if count > most:
            return f"the GPU kernel takes at most {most:,} {what}, and this run has {count:,}"
    if variant.shared_bytes > SHARED_BYTES:
        return (
            f"the GPU kernel has {size_text(SHARED_BYTES)} on the chip for an instance, and this "
            f"run needs {size_text(variant.shared_bytes)}"
        )
    return None


def _blind(env: Any, dtype: str) -> Variant:
    shapes = (env.shape[1], env.shape[0], env.offer_size, env.table is None)
    if isinstance(env, environments.Finite):
        return Variant(dtype, "tabled", "blind", *shapes, truths=env.prior.functions)
    return Variant(dtype, "featured", "blind", *shapes)._replace(
        fresh=env.fresh,
        logistic=link_of(env) == "logistic",
        truth_cut=env.norm_bound is not None and env.theta is None and env.means is None,
    )


def _gaussian(variant: Variant, env: Any, agent: Any, estimator: Any) -> Variant:
    samples = isinstance(agent, agents.Thompson)
    return variant._replace(
        rule="ellipsoid" if isinstance(agent, Optimist) else "plugin",
        samples=samples,
        cut=samples and (estimator.prior or env.prior).norm_bound is not None,
        counting=isinstance(estimator, inference.LaplacePosterior),
    )


def _finite(variant: Variant, env: Any, agent: Any, estimator: Any) -> Variant:
    samples, own = isinstance(agent, agents.Thompson), estimator.function_class
    return variant._replace(
        rule="finite_sampler" if samples else "finite_optimist",
        functions=variant.truths if own is None else len(own.table),
        own_class=own is not None,
        counting=samples and env.noise == "bernoulli" and estimator.noise_sd is None,
    )
