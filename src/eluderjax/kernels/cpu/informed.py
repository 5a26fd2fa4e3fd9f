"""`VarianceIDS` on a linear class. `rules` describes a rule's methods."""

import math
from typing import Any, NamedTuple

from eluderjax.agents.information import LEAST_GAIN
from eluderjax.inference.marginals import FIRST_DRAW
from eluderjax.kernels.cpu.choice import rank_all, winner
from eluderjax.kernels.cpu.draws import Key, fold, normal_pair, pairs_from
from eluderjax.kernels.cpu.gaussian import dot
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape, advance, gather, scatter, scratch, spread
from eluderjax.kernels.cpu.rivals import Rivals
from eluderjax.kernels.cpu.scored import Gaussian
from eluderjax.kernels.cpu.variates import uniform_pair
from eluderjax.kernels.cpu.vector import Vec, any_lane, fma, larger, smaller, where


@inlined
def _mixed(regret: Vec, gain: Vec, cost: Vec, rise: Vec) -> tuple[Vec, Vec]:
    """The best share of an action with so much more regret and gain, and the ratio there.

    Where no share between 0 and 1 is best, they are 0 and ∞. The ratio takes one division.
    """
    slope = regret * rise - gain * cost
    excess, whole = slope - gain * cost, cost * rise
    useful = (cost > 0) & (excess > 0) & (excess < whole)
    ratio = 4 * cost * slope / (rise * rise)
    return where(useful, excess / whole, 0), where(useful, ratio, math.inf)


@inlined
def _rescale(shape: Shape, values: Any, size: int, least: float) -> None:
    largest = shape.zero
    for k in range(size):
        largest = larger(values[k], largest)
    for k in range(size):
        values[k] = larger(values[k] / where(largest > 0, largest, 1), least)


@part
class Informed(NamedTuple):
    """Draws are grouped by their best action: group 0 is the leader's, and i + 1 is rival i's.

    No other action is best in any draw, so leaving those out changes no choice.
    """

    shape: Shape
    source: Gaussian
    rivals: Rivals
    samples: int
    normals: Any  # [samples, d]
    shifts: Any  # [offered, d + 1]: each group's sum of centred normals, and its size
    regrets: Any  # [offered]
    gains: Any  # [offered], up to a common factor

    def start(self, theta: Any, key: Key) -> None:
        self.source.reset()

    def choose(self, offers: Any, t: int, key: Key) -> Vec:
        shape, size, d = self.shape, offers.shown.size, self.shape.dim
        means, whitened = self.rivals.listed.scores, self.rivals.whitened
        theta, centre, shift = scratch(shape), scratch(shape), scratch(shape)
        self.source.factor.mean(theta)
        for k in range(size):
            x = advance(offers.shown.features, k * d)
            self.source.factor.whiten(x, advance(whitened, k * d))
            means[k] = dot(shape, x, theta)
        count, leader = self.rivals.enlist(size, self.draw_normals(fold(key, FIRST_DRAW), centre))
        lift = self.group_draws(count, centre)
        for k in range(size):
            means[k] += dot(shape, advance(whitened, k * d), centre)
        top = gather(means, leader, 0)
        for k in range(size):
            self.regrets[k], self.gains[k] = lift + (top - means[k]), shape.zero
        for at in range(0, (count + 1) * (d + 1), d + 1):
            members = self.shifts[at + d]
            if any_lane(members > 0):
                weight = 1 / larger(members, 1)
                for j in range(d):
                    shift[j] = self.shifts[at + j]
                for k in range(size):
                    move = dot(shape, advance(whitened, k * d), shift)
                    self.gains[k] = fma(move, move * weight, self.gains[k])
        return self.least_ratio(size, t, key)

    def draw_normals(self, key: Key, centre: Any) -> Vec:
        """Sets `centre` to the draws' mean, and returns the largest squared norm of a draw."""
        shape, d, samples = self.shape, self.shape.dim, self.samples
        batch, reach = scratch(shape), shape.zero
        row = column = 0  # the stream runs through [d, samples], and a draw is stored in one piece
        for at in range(0, d * samples, 2 * shape.batch):
            first, second = pairs_from(shape, key, at // 2)
            even, odd = normal_pair(first, second, shape.long_zero)
            spread(even, batch, 2)
            spread(odd, advance(batch, 1), 2)
            for i in range(min(2 * shape.batch, d * samples - at)):
                self.normals[column * d + row] = batch[i]
                row, column = (row, column + 1) if column + 1 < samples else (row + 1, 0)
        for j in range(d):
            centre[j] = shape.zero
        for s in range(samples):
            draw = advance(self.normals, s * d)
            for j in range(d):
                centre[j] = fma(draw[j], 1 / samples, centre[j])
            reach = larger(dot(shape, draw, draw), reach)
        return reach

    def group_draws(self, count: int, centre: Any) -> Vec:
        """Fills `shifts`, and returns the leader's expected regret."""
        shape, d = self.shape, self.shape.dim
        for at in range((count + 1) * (d + 1)):
            self.shifts[at] = shape.zero
        draw, total = scratch(shape), shape.zero
        for s in range(self.samples):
            for j in range(d):
                draw[j] = self.normals[s * d + j]
            top, row = shape.zero, shape.word
            for i in range(count):
                lead = dot(shape, advance(self.rivals.offsets, i * d), draw) - self.rivals.gaps[i]
                top, row = larger(lead, top), where(lead > top, (i + 1) * (d + 1), row)
            total += top
            for j in range(d + 1):
                more = draw[j] - centre[j] if j < d else shape.zero + 1
                scatter(advance(self.shifts, j), row, gather(self.shifts, row, j) + more)
        return total / self.samples

    def least_ratio(self, size: int, t: int, key: Key) -> Vec:
        """`agents.information.least_ratio`."""
        shape, listed, regrets, gains = self.shape, self.rivals.listed, self.regrets, self.gains
        _rescale(shape, regrets, size, 0.0)
        _rescale(shape, gains, size, LEAST_GAIN)
        for k in range(size):
            regret, gain = regrets[k], gains[k]
            least = regret * regret / gain
            for other in range(size):
                cost, rise = regrets[other] - regret, gains[other] - gain
                least = smaller(_mixed(regret, gain, cost, rise)[1], least)
            listed.scores[k] = 0 - least
        first = winner(shape, rank_all(shape, listed, size, t), listed, size, key)
        regret, gain = gather(regrets, first, 0), gather(gains, first, 0)
        for k in range(size):
            ratio = _mixed(regret, gain, regrets[k] - regret, gains[k] - gain)[1]
            listed.scores[k] = 0 - where(first == k, regret * regret / gain, ratio)
        second = winner(shape, rank_all(shape, listed, size, t), listed, size, fold(key, 0))
        cost, rise = gather(regrets, second, 0) - regret, gather(gains, second, 0) - gain
        share = _mixed(regret, gain, cost, rise)[0]
        return where(uniform_pair(shape, key, 0)[0] < share, second, first)

    def learn(self, x: Any, action: Vec, t: int) -> None:
        self.source.learn(x, action, t)

    def width(self, x: Any, action: Vec) -> Vec:
        return self.shape.zero

    def diagnose(self) -> tuple[Vec, Vec]:
        return self.source.diagnose()
