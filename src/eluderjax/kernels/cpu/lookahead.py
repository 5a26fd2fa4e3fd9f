"""`KnowledgeGradient` on a linear class. `rules` describes a rule's methods."""

import math
from typing import Any, NamedTuple

from eluderjax.agents.knowledge_gradient import FAR
from eluderjax.kernels.cpu.choice import rank_all, winner
from eluderjax.kernels.cpu.draws import Key
from eluderjax.kernels.cpu.functions import normal_excess
from eluderjax.kernels.cpu.gaussian import dot
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import Shape, advance, scratch
from eluderjax.kernels.cpu.rivals import Rivals
from eluderjax.kernels.cpu.scored import Gaussian
from eluderjax.kernels.cpu.vector import Vec, any_lane, larger, sqrt, where


@part
class Lookahead(NamedTuple):
    """After a reward Z standard deviations from its forecast, each mean is a line in Z.

    Only a rival, whose line may cross the leader's within `FAR`, can add to the best mean. So the
    others are left out, which changes no choice.
    """

    shape: Shape
    source: Gaussian
    rivals: Rivals
    horizon: int
    noise_variance: float
    spreads: Any  # [offered]: the standard deviation of each action's next reward
    lines: Any  # [2, offered, 2]: for Z and −Z, the gap and slope of each line that does cross

    def start(self, theta: Any, key: Key) -> None:
        self.source.reset()

    def choose(self, offers: Any, t: int, key: Key) -> Vec:
        shape, size, rivals = self.shape, offers.shown.size, self.rivals
        theta, reach, scores = scratch(shape), shape.zero, rivals.listed.scores
        self.source.factor.mean(theta)
        for k in range(size):
            x = advance(offers.shown.features, k * shape.dim)
            variance = self.source.factor.whiten(x, advance(rivals.whitened, k * shape.dim))
            scores[k], self.spreads[k] = dot(shape, x, theta), sqrt(variance + self.noise_variance)
            reach = larger(variance / (variance + self.noise_variance), reach)
        count = rivals.enlist(size, FAR * FAR * reach)[0]
        for k in range(size):
            own, scale = advance(rivals.whitened, k * shape.dim), 1 / self.spreads[k]
            ups, downs = 0, size
            for i in range(count):
                slope = dot(shape, advance(rivals.offsets, i * shape.dim), own) * scale
                gap = rivals.gaps[i]
                self.lines[2 * ups], self.lines[2 * ups + 1] = gap, slope
                self.lines[2 * downs], self.lines[2 * downs + 1] = gap, 0 - slope
                ups += int(any_lane(FAR * slope > gap))
                downs += int(any_lane(-FAR * slope > gap))
            scores[k] += (self.horizon - t) * (self.rise(0, ups) + self.rise(size, downs))
        return winner(shape, rank_all(shape, rivals.listed, size, t), rivals.listed, size, key)

    def rise(self, begin: int, end: int) -> Vec:
        """What these lines add to the best mean, as `knowledge_gradient._envelope` walks it."""
        depth = slope = total = self.shape.zero
        while True:
            corner, later = self.shape.zero + FAR, slope
            for i in range(begin, end):
                gap, own = self.lines[2 * i], self.lines[2 * i + 1]
                crossing = where(own > slope, (gap - depth) / (own - slope), math.inf)
                first = (crossing < corner) | ((crossing == corner) & (own > later))
                corner, later = where(first, crossing, corner), where(first, own, later)
            if not any_lane(later > slope):
                return total
            total += (later - slope) * normal_excess(larger(corner, 0))
            depth, slope = depth + (later - slope) * corner, later

    def learn(self, x: Any, action: Vec, t: int) -> None:
        self.source.learn(x, action, t)

    def width(self, x: Any, action: Vec) -> Vec:
        return self.shape.zero

    def diagnose(self) -> tuple[Vec, Vec]:
        return self.source.diagnose()
