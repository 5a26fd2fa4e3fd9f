"""A `Finite` environment on vectors: its true row, each way of offering actions, and the noise."""

from typing import Any, NamedTuple

import numpy as np

from eluderjax.classes.variates import BLOCK
from eluderjax.kernels.cpu.draws import Key, below, fold, normal_pair, pairs_from, threefry, uniform
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import Shape, advance, as_scalars, gather, lengthen, spread
from eluderjax.kernels.cpu.variates import invert, uniform_pair
from eluderjax.kernels.cpu.vector import Vec, lane, larger, where
from eluderjax.kernels.support import NOISES
from eluderjax.random import DRAW, STREAMS

_GAUSSIAN, _UNIFORM, _BERNOULLI = range(len(NOISES))


@part
class Rows(NamedTuple):
    """A finite class, of which one row is true."""

    shape: Shape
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

    def fill(self, key: Key) -> None:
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


@part
class All(NamedTuple):
    """Offers the same actions in every round."""

    pool: Rows
    means: Any  # the pool's own
    size: int

    def renew(self, key: Key) -> bool:
        """Make the round's offer. Returns whether it changed."""
        return False

    def identify(self, index: Vec) -> Vec:
        return index

    def narrow_to_offer(self, values: Any, out: Any) -> None:
        """Put the offered actions' values in `out`. Here the two are one buffer."""


@part
class Subset(NamedTuple):
    """Offers a random subset of a pool in every round, by Floyd's algorithm."""

    pool: Rows
    means: Any  # [offered]
    size: int
    ids: Any  # [offered] words
    taken: Any  # [actions] words, all zero between rounds

    def renew(self, key: Key) -> bool:
        shape = self.pool.shape
        ids, taken = as_scalars(self.ids), as_scalars(self.taken)
        words = key
        for k in range(self.size):
            if k % 2 == 0:
                words = threefry(key, k // 2, DRAW)
            last = self.pool.size - self.size + k
            picks = below(words[1] if k % 2 else words[0], last + 1)
            for n in range(shape.lanes):
                pick = np.int64(lane(picks, n))
                pick = np.int64(last) if taken[pick * shape.lanes + n] else pick
                taken[pick * shape.lanes + n] = 1
                ids[k * shape.lanes + n] = pick
        for k in range(self.size):
            for n in range(shape.lanes):
                taken[ids[k * shape.lanes + n] * shape.lanes + n] = 0
            self.means[k] = gather(self.pool.means, self.ids[k], 0)
        return True

    def identify(self, index: Vec) -> Vec:
        return gather(self.ids, index, 0)

    def narrow_to_offer(self, values: Any, out: Any) -> None:
        for k in range(self.size):
            out[k] = gather(values, self.ids[k], 0)


@part
class World(NamedTuple):
    shape: Shape
    offers: Any
    noise_kind: int  # its place in `NOISES`
    noise_sd: float

    def stakes(self) -> tuple[Vec, Vec]:
        """The offer's best mean, and the expected regret of a uniformly random action."""
        best, gaps = self.offers.means[0], self.shape.zero
        for k in range(self.offers.size):
            best = larger(self.offers.means[k], best)
        for k in range(self.offers.size):
            gaps += best - self.offers.means[k]
        return best, gaps / self.offers.size

    def noise(self, key: Key, out: Any) -> None:
        """Fill `out` with the noise of `shape.batch` rounds, from the round of `key` on."""
        shape = self.shape
        long_key = lengthen(shape, key[0], 0), lengthen(shape, key[1], STREAMS)
        first, second = threefry(long_key, 0, DRAW)
        if self.noise_kind == _GAUSSIAN:
            noise = self.noise_sd * normal_pair(first, second, shape.long_zero)[0]
        elif self.noise_kind == _UNIFORM:
            noise = self.noise_sd * (3**0.5 * (2 * uniform(first, shape.long_zero) - 1))
        else:
            noise = uniform(first, shape.long_zero)
        spread(noise, out, 1)

    def pay(self, mean: Vec, noise: Vec) -> Vec:
        if self.noise_kind == _BERNOULLI:
            return where(noise < mean, self.shape.zero + 1, 0)
        return mean + noise
