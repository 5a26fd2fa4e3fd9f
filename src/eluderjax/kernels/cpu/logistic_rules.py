"""The rules on a refitted logistic model, on vectors. `rules` describes their methods."""

import math
from typing import Any, NamedTuple

from eluderjax.kernels.cpu.choice import Listed, Predictions, rank_all, winner
from eluderjax.kernels.cpu.draws import Key, fold
from eluderjax.kernels.cpu.functions import log, sigmoid
from eluderjax.kernels.cpu.gaussian import Factor, dot
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.logistic import Refit
from eluderjax.kernels.cpu.memory import Shape, advance, gather, scratch
from eluderjax.kernels.cpu.variates import fill_normals
from eluderjax.kernels.cpu.vector import Vec, convert, larger, smaller, sqrt, where


@part
class Optimist(NamedTuple):
    """UCB on a `GLMInterval`."""

    shape: Shape
    refit: Refit
    design: Factor
    per_log_round: float
    constant: float
    radius: Any  # [1]
    features: Any  # of the offer
    scores: Any  # [offered]

    def start(self, theta: Any, key: Key) -> None:
        self.refit.reset()
        self.design.reset()

    def reach(self, x: Any) -> Vec:
        return self.radius[0] * sqrt(self.design.whiten(x, scratch(self.shape)))

    def score(self, k: int) -> Vec:
        x = advance(self.features, k * self.shape.dim)
        return sigmoid(dot(self.shape, x, self.refit.theta)) + self.reach(x)

    def choose(self, offers: Any, t: int, key: Key) -> Vec:
        shape, size = self.shape, offers.shown.size
        self.radius[0] = sqrt(self.per_log_round * log(shape.zero + t) + self.constant)
        return winner(shape, rank_all(shape, self, size, t), self, size, key)

    def learn(self, x: Any, action: Vec, t: int) -> None:
        self.refit.follow(x, action, t)
        x[self.shape.dim] = self.shape.zero
        self.design.absorb(x)

    def width(self, x: Any, action: Vec) -> Vec:
        return 2 * self.reach(x)

    def diagnose(self) -> tuple[Vec, Vec]:
        return self.refit.rounding_error(), self.refit.unconverged[0]


@inlined
def _upper(centre: Vec, reach: Vec, room: Vec) -> Vec:
    mean = sigmoid(centre)
    top = mean + smaller(sqrt(room * 0.5), room + sqrt(room * (room + 2 * mean)))
    return smaller(centre + reach, where(top < 1, log(top / (1 - top)), math.inf))


@part
class Curved(NamedTuple):
    """UCB on a `LogisticEllipsoid`."""

    shape: Shape
    refit: Refit
    design: Factor
    constant: float
    norm_bound: float
    feature_bound: float
    given_radius: float  # NaN for the formula
    radius: Any  # [2]: r, and the level B
    listed: Listed
    centres: Any  # [actions]
    sds: Any  # [actions]

    def start(self, theta: Any, key: Key) -> None:
        self.refit.reset()
        self.design.reset()

    def choose(self, offers: Any, t: int, key: Key) -> Vec:
        shape, refit, widest = self.shape, self.refit, self.shape.zero
        refit.evaluate(refit.theta)
        refit.refactor()
        for k in range(refit.counts.size):
            x = advance(refit.features, k * shape.dim)
            self.centres[k] = dot(shape, x, refit.theta)
            self.sds[k] = sqrt(refit.hessian.whiten(x, scratch(shape)))
            widest = larger(where(refit.counts.weight(k) > 0, self.sds[k], 0), widest)
        level = self.constant + self.design.log_det() * 0.5
        far = self.feature_bound * (self.norm_bound + sqrt(dot(shape, refit.theta, refit.theta)))
        half = level * widest * 0.5
        radius = smaller(sqrt(level * (2 + far)), half + sqrt(half * half + 2 * level))
        self.radius[0] = radius if math.isnan(self.given_radius) else shape.zero + self.given_radius
        for k in range(refit.counts.size):
            room = level / refit.counts.weight(k)
            self.listed.values[k] = _upper(self.centres[k], self.radius[0] * self.sds[k], room)
        self.radius[1] = level
        return self.listed.pick(offers, t, key)

    def learn(self, x: Any, action: Vec, t: int) -> None:
        self.refit.follow(x, action, t)
        for j in range(self.shape.dim):
            x[j] *= 0.5
        x[self.shape.dim] = self.shape.zero
        self.design.absorb(x)

    def width(self, x: Any, action: Vec) -> Vec:
        centre = gather(self.centres, action, 0)
        reach = self.radius[0] * gather(self.sds, action, 0)
        room = self.radius[1] / convert(gather(self.refit.counts.plays, action, 0), centre)
        return sigmoid(_upper(centre, reach, room)) - sigmoid(0 - _upper(0 - centre, reach, room))

    def diagnose(self) -> tuple[Vec, Vec]:
        return self.refit.rounding_error(), self.refit.unconverged[0]


@part
class Perturbed(NamedTuple):
    """Sampling from a `PerturbedLikelihood`."""

    shape: Shape
    refit: Refit
    scale: float
    sd: float
    kept: Any  # [actions]: the mean rewards, while the fit sees perturbed ones
    predictions: Predictions

    def start(self, theta: Any, key: Key) -> None:
        self.refit.reset()

    def choose(self, offers: Any, t: int, key: Key) -> Vec:
        shape, refit, counts, d = self.shape, self.refit, self.refit.counts, self.shape.dim
        fill_normals(shape, fold(key, 0), refit.targets, d)
        for i in range(d):
            refit.targets[i] = self.scale * refit.targets[i] + refit.prior[i * (d + 1) + d]
        fill_normals(shape, key, self.kept, counts.size)
        for k in range(counts.size):
            shift = self.sd * self.kept[k] / sqrt(larger(counts.weight(k), 1))
            self.kept[k], counts.means[k] = counts.means[k], counts.means[k] + shift
        refit.converge(t)
        for k in range(counts.size):
            counts.means[k] = self.kept[k]
        size = offers.shown.size
        podium = rank_all(shape, self.predictions, size, t)
        return winner(shape, podium, self.predictions, size, key)

    def learn(self, x: Any, action: Vec, t: int) -> None:
        self.refit.absorb_play(x, action)

    def width(self, x: Any, action: Vec) -> Vec:
        return self.shape.zero

    def diagnose(self) -> tuple[Vec, Vec]:
        return self.refit.rounding_error(), self.refit.unconverged[0]
