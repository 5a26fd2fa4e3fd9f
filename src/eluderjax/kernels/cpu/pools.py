"""The truth of an instance, on vectors: θ, and a pool of actions with their means.

A pointer to features is [actions, d], of vectors if lanes differ and of scalars if they share.
"""

from typing import Any, NamedTuple

from eluderjax.classes.variates import BLOCK
from eluderjax.kernels.cpu.draws import Key, below, fold, pairs_from, threefry, uniform
from eluderjax.kernels.cpu.functions import sigmoid
from eluderjax.kernels.cpu.gaussian import Factor, dot
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import Shape, advance, as_scalars, gather, spread
from eluderjax.kernels.cpu.variates import invert, uniform_pair
from eluderjax.kernels.cpu.vector import lane, where
from eluderjax.random import DRAW


@part
class Prior(NamedTuple):
    """Draws θ, unless it is fixed."""

    random: bool
    factor: Factor
    sampler: Any

    def fill(self, key: Key, theta: Any) -> None:
        if self.random:
            self.factor.reset()
            self.sampler.sample(self.factor, fold(key, 0), theta)


@part
class NoPrior(NamedTuple):
    """Stands in where the pool draws its own truth."""

    shape: Shape

    def fill(self, key: Key, theta: Any) -> None:
        pass


@part
class Identity(NamedTuple):
    """The identity link. Links are parts, so that a linear kernel does not compile the other."""

    shape: Shape

    def set_means(self, features: Any, theta: Any, means: Any, size: int) -> None:
        for k in range(size):
            means[k] = dot(self.shape, advance(features, k * self.shape.dim), theta)


@part
class Logistic(NamedTuple):
    identity: Identity

    def set_means(self, features: Any, theta: Any, means: Any, size: int) -> None:
        self.identity.set_means(features, theta, means, size)
        for k in range(size):
            means[k] = sigmoid(means[k])


@part
class Drawn(NamedTuple):
    """Actions with uniformly random features."""

    shape: Shape
    features: Any  # with room for a batch of draws more
    means: Any
    size: int
    link: Any

    def fill(self, key: Key, theta: Any) -> None:
        shape, scale = self.shape, self.shape.dim**-0.5
        for at in range(0, self.size * shape.dim, 2 * shape.batch):
            even, odd = pairs_from(shape, key, at // 2)
            out = advance(self.features, at)
            spread((2 * uniform(even, shape.long_zero) - 1) * scale, out, 2)
            spread((2 * uniform(odd, shape.long_zero) - 1) * scale, advance(out, 1), 2)
        self.link.set_means(self.features, theta, self.means, self.size)


@part
class Given(NamedTuple):
    """Actions from the user's table. If it has the means, θ is unused."""

    shape: Shape
    features: Any
    means: Any
    size: int
    link: Any
    from_theta: bool

    def fill(self, key: Key, theta: Any) -> None:
        if self.from_theta:
            self.link.set_means(self.features, theta, self.means, self.size)


@part
class Arms(NamedTuple):
    """Independent arms."""

    features: Any
    means: Any
    size: int
    random: bool
    prior: Any  # a `variates.Betas` or `variates.Normals`

    def fill(self, key: Key, theta: Any) -> None:
        if self.random:
            self.prior.draw_all(fold(key, 0), self.means)


@part
class Rows(NamedTuple):
    """A finite class, of which one row is true."""

    shape: Shape
    features: Any
    means: Any
    size: int
    table: Any  # [functions, actions]
    drawn: Any  # the same buffer if each lane draws its own, with room for a batch of draws more
    entries: int  # of a drawn table, or 0
    bits: bool
    functions: int
    row: Any  # [1] word
    random: bool
    from_row: bool
    weights: Any  # scalars: the prior, which adds up to 1, padded to whole blocks
    sums: Any  # [blocks] scalars
    blocks: int  # 0 for the uniform prior

    def fill(self, key: Key, theta: Any) -> None:
        shape = self.shape
        for at in range(0, self.entries, 2 * shape.batch):
            words = pairs_from(shape, key, at // 2)
            for odd in range(2):
                entry = uniform(words[odd], shape.long_zero)
                if self.bits:
                    entry = where(entry > 0.5, shape.long_zero + 1, 0)
                spread(entry, advance(self.drawn, at + odd), 2)
        if self.random and self.blocks:
            first, second = uniform_pair(shape, fold(key, 0), 0)
            for n in range(shape.lanes):
                block = invert(self.sums, self.blocks, lane(first, n))[0]
                members = advance(self.weights, BLOCK * block)
                target = self.sums[block] * lane(second, n)
                as_scalars(self.row)[n] = BLOCK * block + invert(members, BLOCK, target)[0]
        elif self.random:
            self.row[0] = below(threefry(fold(key, 0), 0, DRAW)[0], self.functions)
        for k in range(self.size if self.from_row else 0):
            self.means[k] = gather(self.table, self.row[0] * self.size, k)
