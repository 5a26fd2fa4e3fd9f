"""An environment on vectors: each way of offering the actions of a pool, and the noise."""

from typing import Any, NamedTuple

import numpy as np

from eluderjax.kernels.cpu.draws import Key, below, fold, normal_pair, threefry, uniform
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import (
    Shape,
    as_scalars,
    gather,
    lengthen,
    scatter,
    spread,
)
from eluderjax.kernels.cpu.pools import Drawn
from eluderjax.kernels.cpu.vector import Vec, any_lane, lane, larger, where
from eluderjax.kernels.support import NOISES
from eluderjax.random import DRAW, STREAMS, Stream

_GAUSSIAN, _UNIFORM, _BERNOULLI = range(len(NOISES))
_OFFER_TO_ADVANCE = int(Stream.ADVANCE - Stream.OFFER)


@part
class All(NamedTuple):
    """Offers the same actions in every round."""

    shown: Any

    def begin(self, key: Key, theta: Any) -> None:
        self.shown.fill(key, theta)

    def renew(self, key: Key, theta: Any, rule: Any) -> bool:
        """Make the round's offer. Returns whether it changed."""
        return False

    def identify(self, index: Vec) -> Vec:
        return index

    def narrow_to_offer(self, values: Any, out: Any) -> None:
        """Put the offered actions' values in `out`. Here the two are one buffer."""

    def at_row(self, values: Any, k: int) -> Vec:
        """The value of the action in row k of the offer."""
        return values[k]


@part
class Replacing(NamedTuple):
    """Offers all the arms, of which `environments.ReplacedArms` renews one now and then."""

    shape: Shape
    shown: Any
    rate: float
    newcomers: Any  # [actions], for passing use
    first_means: Any  # [actions]: the means before round 1, unless they are drawn

    def begin(self, key: Key, theta: Any) -> None:
        for k in range(self.shown.size):
            self.shown.means[k] = self.first_means[k]
        self.shown.fill(key, theta)

    def renew(self, key: Key, theta: Any, rule: Any) -> bool:
        shown, own = self.shown, (key[0], key[1] + _OFFER_TO_ADVANCE)
        words = threefry(own, 0, DRAW)
        gone = uniform(words[0], self.shape.zero) < self.rate
        if not any_lane(gone):
            return False
        arm = below(words[1], shown.size)
        shown.prior.draw_all(fold(own, 0), self.newcomers)
        new, old = gather(self.newcomers, arm, 0), gather(shown.means, arm, 0)
        scatter(shown.means, arm, where(gone, new, old))
        rule.forget(arm, gone)
        return True

    def identify(self, index: Vec) -> Vec:
        return index

    def narrow_to_offer(self, values: Any, out: Any) -> None:
        pass

    def at_row(self, values: Any, k: int) -> Vec:
        return values[k]


@part
class Fresh(NamedTuple):
    """Offers new actions in every round."""

    shown: Drawn

    def begin(self, key: Key, theta: Any) -> None:
        pass

    def renew(self, key: Key, theta: Any, rule: Any) -> bool:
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

    def renew(self, key: Key, theta: Any, rule: Any) -> bool:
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

    def narrow_to_offer(self, values: Any, out: Any) -> None:
        for k in range(self.shown.size):
            out[k] = self.at_row(values, k)

    def at_row(self, values: Any, k: int) -> Vec:
        return gather(values, self.ids[k], 0)


@part
class World(NamedTuple):
    shape: Shape
    offers: Any
    theta: Any  # [d], with room for a batch of draws more
    prior: Any
    noise_kind: int  # its place in `NOISES`
    noise_sd: float

    def draw(self, key: Key) -> None:
        self.prior.fill(key, self.theta)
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
