"""Laying out the memory of a `Finite` environment, and of a rule from its first state."""

from typing import Any

import numpy as np

from eluderjax import classes, inference
from eluderjax.classes.variates import BLOCK
from eluderjax.kernels.cpu import finite, world
from eluderjax.kernels.cpu.choice import Listed
from eluderjax.kernels.cpu.counts import Counts
from eluderjax.kernels.cpu.memory import BATCH, Buffer, Shape
from eluderjax.kernels.cpu.misfits import Misfits
from eluderjax.kernels.support import NOISES, Start


class Builder:
    """Makes a world and a rule for each thread. Tables that are only read are made once."""

    def __init__(self, shape: Shape, env: Any, start: Start) -> None:
        self._shape, self._env, self._start, self._actions = shape, env, start, env.shape[0]
        self._tables: dict[int, Buffer] = {}
        self._columns: Buffer | None = None  # of a shared finite class

    def vectors(self) -> int:
        """About how many vectors one world and its rule take."""
        env, given = self._env, self._start.estimator.function_class
        functions = env.prior.functions + (0 if given is None else len(given.table))
        return 2 * functions * (1 + self._actions * (env.table is None)) + 15 * self._actions

    def shared(self) -> list[Buffer | None]:
        """The tables that all threads read, and none writes."""
        return [self._columns, *self._tables.values()]

    def build(self) -> tuple[world.World, Any]:
        shape, env, pool = self._shape, self._env, self._rows()
        offers: Any = world.All(pool, pool.means, pool.size)
        if not env.static_offer:
            words = (shape.vectors(n, dtype=np.uint32) for n in (env.offer_size, self._actions))
            offers = world.Subset(pool, shape.vectors(env.offer_size), env.offer_size, *words)
        noise = NOISES.index(env.noise), float(env.noise_sd or 0)
        return world.World(shape, offers, *noise), self._rule(pool)

    def _shared(self, table: np.ndarray) -> Buffer:
        if id(table) not in self._tables:
            self._tables[id(table)] = self._shape.scalars(table)
        return self._tables[id(table)]

    def _rows(self) -> world.Rows:
        shape, env = self._shape, self._env
        functions, logs = env.prior.functions, env.prior.log_weights
        entries = functions * self._actions * (env.table is None)
        table = drawn = shape.vectors(entries + 2 * BATCH)
        if env.table is not None:
            table = self._shared(env.table.table)
        weights = np.zeros(0) if logs is None else np.exp(logs) / np.exp(logs).sum()
        weights = padded(weights, 0).reshape(-1, BLOCK)
        return world.Rows(
            shape,
            means=shape.repeated(np.zeros(self._actions) if env.means is None else env.means),
            size=self._actions,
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

    def _rule(self, pool: world.Rows) -> Any:
        estimator, state, tilt = self._start
        shape, lanes, actions = self._shape, self._shape.lanes, self._actions
        given = estimator.function_class or self._env.table
        functions = pool.functions if given is None else len(given.table)
        logs = np.zeros(functions) if state.log_prior is None else state.log_prior
        first = padded(np.where(np.isinf(logs), np.inf, 0), np.inf)
        length = len(first) // lanes
        if given is None:
            table, columns = pool.table, shape.vectors(lanes, actions, length)
        else:
            table = self._shared(given.table)
            columns = self._columns = self._columns or shape.packed(padded(given.table.T, 0))
        misfits = Misfits(
            shape=shape,
            table=table,
            functions=functions,
            vectors=length,
            columns=columns,
            own=given is None,
            first=shape.packed(first),
            values=shape.vectors(lanes, length),
            least=shape.vectors(1),
            counts=Counts.allocate(shape, actions),
            bernoulli=isinstance(state.noise, classes.BernoulliNoise),
            noiseless=bool(state.noise.dispersion == 0),
        )
        common, word = (
            (shape, misfits, Listed.allocate(shape, actions, self._env.offer_size)),
            np.uint32,
        )
        if isinstance(estimator, inference.LeastSquares):
            words = shape.vectors(2, dtype=word), shape.vectors(1, dtype=word)
            holders = shape.scalars(np.zeros((lanes, actions)), np.int32)
            beta, distances = shape.scalars([state.setting]), shape.vectors(lanes, length)
            return finite.Optimist(*common, beta, *words, distances, holders)
        sampler = finite.Sampler(
            *common,
            scale=float(state.setting),
            log_prior=shape.packed(padded(logs, 0)),
            uniform=state.log_prior is None,
            negligible=float(np.log(np.finfo(shape.dtype).eps / (4 * functions))),
            weights=shape.vectors(length),
            sums=shape.scalars(np.zeros(len(first) // BLOCK)),
            row=shape.vectors(1, dtype=word),
            odds=shape.vectors(5),
            action=shape.vectors(1, dtype=word),
            waiting=shape.vectors(3),
        )
        if tilt is None:
            return sampler
        fixed = map(shape.packed, (sampler.log_prior.array, padded(tilt, 0)))
        return finite.Tilted(shape, sampler._replace(uniform=False), *fixed)


def padded(values: np.ndarray, filler: float) -> np.ndarray:
    """The last axis, filled up to whole blocks."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % BLOCK)]
    return np.pad(values, padding, constant_values=filler)
