"""Laying out the memory of an environment."""

from typing import Any

import numpy as np

from eluderjax import classes, environments
from eluderjax.classes.finite import numbered
from eluderjax.classes.variates import BLOCK
from eluderjax.inference.model import link_of
from eluderjax.kernels.cpu import pools, variates, world
from eluderjax.kernels.cpu.gaussian import Factor, sampler
from eluderjax.kernels.cpu.memory import MAX_BATCH, Buffer, Shape
from eluderjax.kernels.support import NOISES


class WorldBuilder:
    """Makes a world for each thread. Tables that are only read are made once."""

    def __init__(self, shape: Shape, env: Any) -> None:
        self._shape, self._env, self._actions = shape, env, env.shape[0]
        self._link: Any = pools.Identity(shape)
        if link_of(env) == "logistic":
            self._link = pools.Logistic(self._link)
        self.tables: dict[int, Buffer] = {}

    def shared(self, table: np.ndarray) -> Buffer:
        """A table of the environment or of the agent, as scalars."""
        if id(table) not in self.tables:
            self.tables[id(table)] = self._shape.scalars(table)
        return self.tables[id(table)]

    def build(self) -> tuple[world.World, Any]:
        """A world, and its pool of all the actions."""
        shape, env = self._shape, self._env
        pool, prior = self._pool()
        offers: Any = world.All(pool)
        if getattr(env, "fresh", False):
            offers = world.Fresh(pool)
        elif isinstance(env, environments.ReplacedArms):
            first = shape.repeated(pool.means.array[:, 0])
            offers = world.Replacing(shape, pool, env.rate, shape.vectors(self._actions), first)
        elif not env.static_offer:
            words = (shape.vectors(n, dtype=np.uint32) for n in (env.offer_size, self._actions))
            offers = world.Subset(self._drawn(env.offer_size), pool, *words)
        theta = shape.vectors(shape.dim + 2 * MAX_BATCH)
        if isinstance(env, environments.Linear) and env.theta is not None:
            theta.array[: shape.dim] = np.asarray(env.theta)[:, None]
        noise = NOISES.index(env.noise), float(env.noise_sd or 0)
        return world.World(shape, offers, theta, prior, *noise), pool

    def _drawn(self, count: int) -> pools.Drawn:
        shape = self._shape
        features = shape.vectors(count * shape.dim + 2 * MAX_BATCH)
        return pools.Drawn(shape, features, shape.vectors(count), count, self._link)

    def _pool(self) -> tuple[Any, Any]:
        shape, env, count = self._shape, self._env, self._actions
        means = shape.repeated(np.zeros(count) if env.means is None else env.means)
        if isinstance(env, environments.Linear):
            rows, random = np.asarray(env.prior.rows), env.theta is None and env.means is None
            draws = sampler(shape, rows, env.prior.norm_bound)
            prior = pools.Prior(random, Factor.allocate(shape, rows), draws)
            if env.table is None:
                return self._drawn(count), prior
            features = self.shared(env.table)
            return pools.Given(shape, features, means, count, self._link, env.means is None), prior
        common = (shape.scalars(numbered(count)), means, count)
        if isinstance(env, environments.Finite):
            return self._rows(common), pools.NoPrior(shape)
        laws = arm_laws(shape, env.noise_model, *env.prior.entries(np.zeros(count)))
        return pools.Arms(*common, env.means is None, laws), pools.NoPrior(shape)

    def _rows(self, common: tuple[Buffer, Buffer, int]) -> pools.Rows:
        shape, env = self._shape, self._env
        functions, logs = env.prior.functions, env.prior.log_weights
        entries = functions * self._actions * (env.table is None)
        table = drawn = shape.vectors(entries + 2 * MAX_BATCH)
        if env.table is not None:
            table = self.shared(env.table.table)
        weights = np.zeros(0) if logs is None else np.exp(logs) / np.exp(logs).sum()
        weights = padded(weights, 0).reshape(-1, BLOCK)
        return pools.Rows(
            shape,
            *common,
            table=table,
            drawn=drawn,
            entries=entries,
            bits=env.entries == "bits",
            functions=functions,
            row=shape.repeated([env.theta or 0], np.uint32),
            random=env.theta is None,
            from_row=env.means is None,
            weights=shape.scalars(weights),
            sums=shape.scalars(weights.sum(1)),
            blocks=len(weights),
        )


def arm_laws(shape: Shape, noise: Any, first: np.ndarray, second: np.ndarray) -> Any:
    """The arms' priors, which are conjugate to this noise."""
    if isinstance(noise, classes.BernoulliNoise):
        return variates.Betas.allocate(shape, first, second)
    return variates.Normals.allocate(shape, first, second, noise.sd**2)


def padded(values: np.ndarray, filler: float) -> np.ndarray:
    """The last axis, filled up to whole blocks."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % BLOCK)]
    return np.pad(values, padding, constant_values=filler)
