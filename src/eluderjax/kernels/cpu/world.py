"""`environments.Linear` on vectors: the truth, each way of offering actions, and the noise.

A pointer to features is [actions, d], of vectors if lanes differ and of scalars if they share.
"""

from typing import Any, NamedTuple

import numpy as np

from eluderjax import environments
from eluderjax.kernels.cpu.draws import Key, below, fold, normal_pair, pairs_from, threefry, uniform
from eluderjax.kernels.cpu.gaussian import Factor, dot, sampler
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import (
    MAX_BATCH,
    Shape,
    advance,
    as_scalars,
    gather,
    lengthen,
    spread,
)
from eluderjax.kernels.cpu.vector import Vec, lane, larger
from eluderjax.random import DRAW, STREAMS


@part
class Drawn(NamedTuple):
    """Actions with uniformly random features."""

    shape: Shape
    features: Any  # with room for a batch of draws more
    means: Any
    size: int

    def fill(self, key: Key, theta: Any) -> None:
        shape, scale = self.shape, self.shape.dim**-0.5
        for at in range(0, self.size * shape.dim, 2 * shape.batch):
            even, odd = pairs_from(shape, key, at // 2)
            out = advance(self.features, at)
            spread((2 * uniform(even, shape.long_zero) - 1) * scale, out, 2)
            spread((2 * uniform(odd, shape.long_zero) - 1) * scale, advance(out, 1), 2)
        for k in range(self.size):
            self.means[k] = dot(shape, advance(self.features, k * shape.dim), theta)


@part
class Given(NamedTuple):
    """Actions from the user's table. If it has the means, θ is unused."""

    shape: Shape
    features: Any
    means: Any
    size: int
    linear: bool

    def fill(self, key: Key, theta: Any) -> None:
        for k in range(self.size if self.linear else 0):
            self.means[k] = dot(self.shape, advance(self.features, k * self.shape.dim), theta)


@part
class All(NamedTuple):
    """Offers the same actions in every round."""

    shown: Any

    def begin(self, key: Key, theta: Any) -> None:
        self.shown.fill(key, theta)

    def renew(self, key: Key, theta: Any) -> bool:
        """Make the round's offer. Returns whether it changed."""
        return False

    def identify(self, index: Vec) -> Vec:
        return index


@part
class Fresh(NamedTuple):
    """Offers new actions in every round."""

    shown: Drawn

    def begin(self, key: Key, theta: Any) -> None:
        pass

    def renew(self, key: Key, theta: Any) -> bool:
        self.shown.fill(key, theta)
        return True

    def identify(self, index: Vec) -> Vec:
        return index


@part
class Subset(NamedTuple):
    """Offers a random subset of a pool in every round, by Floyd's algorithm."""

    shown: Drawn
    pool: Any
    ids: Any  # [offered] words
    taken: Any  # [actions] words, all zero between rounds

    def begin(self, key: Key, theta: Any) -> None:
        self.pool.fill(key, theta)

    def renew(self, key: Key, theta: Any) -> bool:
        shape, shown = self.shown.shape, self.shown
        ids, taken = as_scalars(self.ids), as_scalars(self.taken)
        words = key
        for k in range(shown.size):
            if k % 2 == 0:
                words = threefry(key, k // 2, DRAW)
            last = self.pool.size - shown.size + k
            picks = below(words[1] if k % 2 else words[0], last + 1)
            for n in range(shape.lanes):
                pick = np.int64(lane(picks, n))
                pick = last if taken[pick * shape.lanes + n] else pick
                taken[pick * shape.lanes + n] = 1
                ids[k * shape.lanes + n] = pick
        for k in range(shown.size):
            for n in range(shape.lanes):
                taken[ids[k * shape.lanes + n] * shape.lanes + n] = 0
            shown.means[k] = gather(self.pool.means, self.ids[k], 0)
            rows = self.ids[k] * shape.dim
            for j in range(shape.dim):
                shown.features[k * shape.dim + j] = gather(self.pool.features, rows, j)
        return True

    def identify(self, index: Vec) -> Vec:
        return gather(self.ids, index, 0)


@part
class World(NamedTuple):
    shape: Shape
    offers: Any
    theta: Any  # [d], with room for a batch of draws more
    random_theta: bool
    prior: Factor
    sampler: Any
    gaussian_noise: bool
    noise_sd: float

    def draw(self, key: Key) -> None:
        if self.random_theta:
            self.prior.reset()
            self.sampler.sample(self.prior, fold(key, 0), self.theta)
        self.offers.begin(key, self.theta)

    def stakes(self) -> tuple[Vec, Vec]:
        """The offer's best mean, and the expected regret of a uniformly random action."""
        shown = self.offers.shown
        best, gaps = shown.means[0], self.shape.zero
        for k in range(shown.size):
            best = larger(shown.means[k], best)
        for k in range(shown.size):
            gaps += best - shown.means[k]
        return best, gaps / shown.size

    def noise(self, key: Key, out: Any) -> None:
        """Fill `out` with the noise of `shape.batch` rounds, from the round of `key` on."""
        shape = self.shape
        long_key = lengthen(shape, key[0], 0), lengthen(shape, key[1], STREAMS)
        first, second = threefry(long_key, 0, DRAW)
        if self.gaussian_noise:
            unit = normal_pair(first, second, shape.long_zero)[0]
        else:
            unit = 3**0.5 * (2 * uniform(first, shape.long_zero) - 1)
        spread(self.noise_sd * unit, out, 1)


def build_world(shape: Shape, env: environments.Linear) -> World:
    actions, dim = env.shape

    def drawn(count: int) -> Drawn:
        return Drawn(shape, shape.vectors(count * dim + 2 * MAX_BATCH), shape.vectors(count), count)

    pool: Drawn | Given
    if env.table is None:
        pool = drawn(actions)
    else:
        pool = Given(
            shape, shape.scalars(env.table), shape.vectors(actions), actions, env.means is None
        )
        if env.means is not None:
            pool.means.array[:] = env.means[:, None]
    offers: All | Fresh | Subset
    if env.static_offer:
        offers = All(pool)
    elif isinstance(pool, Drawn) and env.fresh:
        offers = Fresh(pool)
    else:
        ids, taken = (shape.vectors(n, dtype=np.uint32) for n in (env.offer_size, actions))
        offers = Subset(drawn(env.offer_size), pool, ids, taken)
    theta = shape.vectors(dim + 2 * MAX_BATCH)
    if env.theta is not None:
        theta.array[:dim] = np.asarray(env.theta)[:, None]
    rows = np.asarray(env.prior.rows)
    return World(
        shape=shape,
        offers=offers,
        theta=theta,
        random_theta=env.theta is None and env.means is None,
        prior=Factor.allocate(shape, rows),
        sampler=sampler(shape, rows, env.prior.norm_bound),
        gaussian_noise=env.noise == "gaussian",
        noise_sd=float(env.noise_sd),
    )
