"""The rules on a finite class.

Each has `start(key)`, `choose(offers, t, key)`, `learn(action, reward, t)`, `width(action)` and
`ruled_out()`. numba compiles a method's callees again at each level of calls, so they are flat.
"""

import math
from typing import Any, NamedTuple

from eluderjax.classes.variates import BLOCK
from eluderjax.inference.finite import RECOUNT_ROUNDS
from eluderjax.kernels.cpu.choice import Listed, any_action
from eluderjax.kernels.cpu.draws import Key, fold, threefry
from eluderjax.kernels.cpu.functions import exp
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import Shape, advance, as_scalars, gather, scratch
from eluderjax.kernels.cpu.misfits import Misfits
from eluderjax.kernels.cpu.variates import invert, uniform_pair
from eluderjax.kernels.cpu.vector import (
    Vec,
    any_lane,
    fma,
    lane,
    lane_max,
    lane_sum,
    larger,
    where,
)
from eluderjax.random import TIE

ROUNDING = 1e-5  # added to a sum of weights, so that it stays an upper bound


@part
class Sampler(NamedTuple):
    """`Thompson` on a `FinitePosterior`.

    Once one function has most of the weight, it is drawn again and again, and its action is played
    again and again. So plays of one action wait, and are charged together. They raise the odds of
    the others against the last draw by at most its likelihood ratio to their own mean. While each
    of a draw's two uniforms is farther from 0 than the odds of what comes before the last draw, and
    from 1 than those of what comes after, the full inversion would give the last draw again. Then
    no function is touched, which changes no choice.
    """

    shape: Shape
    misfits: Misfits
    listed: Listed
    scale: float
    log_prior: Any  # [vectors]
    uniform: bool
    negligible: float  # a log weight so low that all such functions together round away
    weights: Any  # [vectors]
    sums: Any  # [blocks] scalars
    row: Any  # [1] word: the last draw
    # [5]: how far the odds against it may have grown before the waiting plays; and what they were
    # for the blocks before and after its own, and for that block's members before and after it
    odds: Any
    action: Any  # [1] word: of the waiting plays
    waiting: Any  # [3]: their number, their mean reward, and the last draw's mean there

    def start(self, key: Key) -> None:
        self.misfits.reset()
        self.row[0], self.action[0] = self.shape.word + self.misfits.functions, self.shape.word
        self.odds[0] = self.shape.zero + math.inf
        self.waiting[0] = self.waiting[1] = self.waiting[2] = self.shape.zero

    def growth(self) -> Vec:
        """How far the odds against the last draw may have grown, with the waiting plays."""
        deviance = self.waiting[0] * self.misfits.deviance(self.waiting[1], self.waiting[2])
        return self.odds[0] * exp(self.scale * deviance)

    def settle(self, n: int) -> None:
        """Charge lane n's waiting plays."""
        plays, mean = lane(self.waiting[0], n), lane(self.waiting[1], n)
        if plays:
            self.misfits.charge(n, int(lane(self.action[0], n)), plays, mean)
            as_scalars(self.waiting)[n] = 0

    def choose(self, offers: Any, t: int, key: Key) -> Vec:
        shape = self.shape
        first, second = uniform_pair(shape, key, 0)
        growth, odds = self.growth(), self.odds
        same_block = (growth * odds[1] < first) & (growth * odds[2] < 1 - first)
        same_member = (growth * odds[3] < second) & (growth * odds[4] < 1 - second)
        unsure = where(same_block & same_member, shape.zero, 1)
        if any_lane(unsure > 0):
            for n in range(shape.lanes):
                if lane(unsure, n):
                    self.settle(n)
                    self.redraw(n, lane(first, n), lane(second, n))
        return self.listed.pick(offers, key)

    def redraw(self, n: int, first: float, second: float) -> None:
        shape, misfits, weights = self.shape, self.misfits, self.weights
        values, least, top = misfits.of_lane(n), lane(misfits.least[0], n), shape.zero - math.inf
        for i in range(0 if self.uniform else misfits.vectors):
            top = larger(fma(self.scale, least - values[i], self.log_prior[i]), top)
        shift, span = shape.zero + (0 if self.uniform else lane_max(top)), BLOCK // shape.lanes
        whole = 0.0
        for block in range(misfits.vectors // span):
            total, top = shape.zero, shape.zero - math.inf
            for i in range(block * span, (block + 1) * span):
                weights[i] = fma(self.scale, least - values[i], self.log_prior[i]) - shift
                top = larger(weights[i], top)
            self.sums[block] = 0
            if not any_lane(top > self.negligible):
                continue  # its weights stay logarithms, which nothing reads
            for i in range(block * span, (block + 1) * span):
                weights[i] = exp(weights[i])
                total += weights[i]
            self.sums[block] = lane_sum(total)
            whole += self.sums[block]
        block, earlier = invert(self.sums, misfits.vectors // span, first * whole)
        members, mass = advance(as_scalars(weights), BLOCK * block), self.sums[block]
        member, before = invert(members, BLOCK, second * mass)
        row, odds = BLOCK * block + member, advance(as_scalars(self.odds), n)
        sides = (earlier, whole - earlier - mass, before, mass - before - members[member])
        odds[0] = 1
        for side in range(4):
            odds[(side + 1) * shape.lanes] = (sides[side] + ROUNDING * whole) / members[member]
        if row != lane(self.row[0], n):
            as_scalars(self.row)[n] = row
            for k in range(misfits.counts.size):
                entry = misfits.entry(n, row, k)
                as_scalars(self.listed.values)[k * shape.lanes + n] = entry

    def learn(self, action: Vec, reward: Vec, t: int) -> None:
        shape, misfits, waiting = self.shape, self.misfits, self.waiting
        due = t % RECOUNT_ROUNDS == 0
        misfits.counts.add(action, reward)
        changed = where(action == self.action[0], shape.zero, waiting[0])
        if any_lane(changed > 0):
            self.odds[0] = where(changed > 0, self.growth(), self.odds[0])
            for n in range(shape.lanes):
                if lane(changed, n):
                    self.settle(n)
        self.action[0], waiting[2] = action, gather(self.listed.values, action, 0)
        mean = where(waiting[0] > 0, waiting[1], reward)
        waiting[0] += 1
        waiting[1] = mean + (reward - mean) / waiting[0]
        if due:
            self.odds[0] = shape.zero + math.inf
            for n in range(shape.lanes):
                self.settle(n)
                misfits.recount(n)

    def width(self, action: Vec) -> Vec:
        return self.shape.zero

    def ruled_out(self) -> Vec:
        for n in range(self.shape.lanes):
            self.settle(n)
        return self.misfits.ruled_out()


@part
class Tilted(NamedTuple):
    """`FeelGoodThompson`. With one table and one offer, its bonus is a prior that moves with t."""

    shape: Shape
    sampler: Sampler
    log_prior: Any  # [vectors]
    tilt: Any  # [vectors]: what a round adds to each log weight, which is at most 0

    def start(self, key: Key) -> None:
        self.sampler.start(key)

    def choose(self, offers: Any, t: int, key: Key) -> Vec:
        sampler = self.sampler
        for i in range(sampler.misfits.vectors):
            sampler.log_prior[i] = fma(t - 1, self.tilt[i], self.log_prior[i])
        if t > 1:  # no function has gained more on the last draw than that has lost
            sampler.odds[0] *= exp(0 - gather(as_scalars(self.tilt), sampler.row[0], 0))
        return sampler.choose(offers, t, key)

    def learn(self, action: Vec, reward: Vec, t: int) -> None:
        self.sampler.learn(action, reward, t)

    def width(self, action: Vec) -> Vec:
        return self.shape.zero

    def ruled_out(self) -> Vec:
        return self.sampler.ruled_out()


@part
class Optimist(NamedTuple):
    """UCB on the `LeastSquares` set of a finite class.

    While the fit stays, the set only shrinks. So an upper bound is sought again only when the
    function that attained it leaves.
    """

    shape: Shape
    misfits: Misfits
    listed: Listed
    beta: Any  # [1] scalar
    key: Any  # [2] words
    fit: Any  # [1] word
    distances: Any  # [lanes, vectors]
    holders: Any  # [lanes, actions] scalars: the function that attains each upper bound

    def start(self, key: Key) -> None:
        self.misfits.reset()
        self.key[0], self.key[1] = key
        self.fit[0] = any_action(self.misfits.functions, fold(key, 0))
        for n in range(self.shape.lanes):
            self.measure(n)
            self.tighten(n, True)

    def choose(self, offers: Any, t: int, key: Key) -> Vec:
        return self.listed.pick(offers, key)

    def separate(self, n: int, action: int, plays: float) -> None:
        """Add so many plays of one action to lane n's distances."""
        misfits, zero = self.misfits, self.shape.zero
        column, distances = misfits.column(n, action), advance(self.distances, n * misfits.vectors)
        own, weight = zero + as_scalars(column)[lane(self.fit[0], n)], zero + plays
        for i in range(misfits.vectors):
            gap = column[i] - own
            distances[i] = fma(gap * weight, gap, distances[i])

    def measure(self, n: int) -> None:
        misfits = self.misfits
        for i in range(misfits.vectors):
            self.distances[n * misfits.vectors + i] = misfits.first[i]
        for k in range(misfits.counts.size):
            plays = lane(misfits.counts.plays[k], n)
            if plays > 0:
                self.separate(n, k, plays)

    def extreme(self, n: int, action: int, sign: float) -> tuple[float, int]:
        """The largest sign·f(action) in lane n's set, and a function that attains it."""
        shape, misfits, beta = self.shape, self.misfits, self.beta[0]
        column, distances = misfits.column(n, action), advance(self.distances, n * misfits.vectors)
        best = other = shape.zero - math.inf
        at = other_at = shape.word
        for i in range(misfits.vectors):  # two chains, so that neither waits for the other
            value = sign * column[i]
            higher = (distances[i] <= beta) & (value > other)
            best, other = where(higher, value, other), best
            at, other_at = where(higher, i, other_at), at
        at, best = where(other > best, other_at, at), larger(other, best)
        top, holder = lane_max(best), 0
        for j in range(shape.lanes):
            holder = int(lane(at, j)) * shape.lanes + j if lane(best, j) == top else holder
        return top, holder

    def tighten(self, n: int, afresh: bool) -> None:
        actions, lanes = self.misfits.counts.size, self.shape.lanes
        distances = as_scalars(advance(self.distances, n * self.misfits.vectors))
        for k in range(actions):
            if afresh or distances[self.holders[n * actions + k]] > self.beta[0]:
                top, self.holders[n * actions + k] = self.extreme(n, k, 1.0)
                as_scalars(self.listed.values)[k * lanes + n] = top

    def learn(self, action: Vec, reward: Vec, t: int) -> None:
        misfits, due = self.misfits, t % RECOUNT_ROUNDS == 0
        misfits.counts.add(action, reward)
        words = threefry(fold((self.key[0], self.key[1]), t), 0, TIE)[0]
        for n in range(self.shape.lanes):
            played = int(lane(action, n))
            misfits.charge(n, played, 1.0, lane(reward, n))
            if due:
                misfits.recount(n)
            own = as_scalars(misfits.of_lane(n))[lane(self.fit[0], n)]
            beaten = own > as_scalars(misfits.least)[n]
            if beaten:
                as_scalars(self.fit)[n] = misfits.leader(n, lane(words, n))
            if beaten or due:
                self.measure(n)
            else:
                self.separate(n, played, 1.0)
            self.tighten(n, beaten or due)

    def width(self, action: Vec) -> Vec:
        below = scratch(self.shape)
        for n in range(self.shape.lanes):
            as_scalars(below)[n] = self.extreme(n, int(lane(action, n)), -1.0)[0]
        return gather(self.listed.values, action, 0) + below[0]

    def ruled_out(self) -> Vec:
        return self.misfits.ruled_out()
