"""`eluderjax.classes.variates`, on vectors."""

from typing import Any, NamedTuple

import numpy as np

from eluderjax.classes.variates import MOST_TRIES, QUARTIC_SERIES, SMALL_STEP
from eluderjax.kernels.cpu.draws import Key, fold, normal_pair, threefry, uniform
from eluderjax.kernels.cpu.functions import exp, log, polynomial
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape
from eluderjax.kernels.cpu.vector import Vec, absolute, any_lane, fma, sqrt, where
from eluderjax.random import DRAW

_quartic_rest = polynomial(lambda _: QUARTIC_SERIES)


@inlined
def uniform_pair(shape: Shape, key: Key, number: int) -> tuple[Vec, Vec]:
    first, second = threefry(key, number, DRAW)
    return uniform(first, shape.zero), uniform(second, shape.zero)


@inlined
def invert(weights: Any, count: int, target: float) -> tuple[int, float]:
    """The first of these scalars at which their sum reaches `target`, and the sum before it."""
    found, before, total = 0, 0.0, 0.0
    for i in range(count):
        if weights[i] > 0:
            found, before, total = i, total, total + weights[i]
            if total >= target:
                break
    return found, before


@inlined
def _try_gamma(shape: Vec, normal: Vec, level: Vec, drawn: Vec) -> Vec:
    """`drawn`, with a new proposal in the lanes that are still negative and accept it."""
    d = where(shape < 1, shape + 1, shape) - 1 / 3
    y = normal / sqrt(9 * d)
    far = log(1 + y) - y * (1 - y * (0.5 - y * (1 / 3)))
    rest = where(absolute(y) < SMALL_STEP, (y * y) * (y * y) * _quartic_rest(y), far)
    accepted = (drawn < 0) & (y > -1) & (log(level) < 3 * d * rest)
    return where(accepted, d * (1 + y) * (1 + y) * (1 + y), drawn)


@part
class Betas(NamedTuple):
    """Independent Beta variables."""

    shape: Shape
    size: int
    first: Any  # [size]: α
    second: Any  # [size]: β
    gammas: Any  # [size, 2]
    small: bool  # whether a shape may be below 1

    @classmethod
    def allocate(cls, shape: Shape, first: np.ndarray, second: np.ndarray) -> "Betas":
        small = bool(min(first.min(), second.min()) < 1)
        laws = shape.repeated(first), shape.repeated(second)
        return cls(shape, len(first), *laws, shape.vectors(len(first), 2), small)

    def draw_all(self, key: Key, out: Any) -> None:
        shape, gammas = self.shape, self.gammas
        for k in range(2 * self.size):
            gammas[k] = shape.zero - 1
        for tries in range(MOST_TRIES):
            normal_key, level_key = fold(key, 2 * tries + 1), fold(key, 2 * tries + 2)
            waiting = shape.zero < 0
            for k in range(self.size):
                a, b = gammas[2 * k], gammas[2 * k + 1]
                if any_lane((a < 0) | (b < 0)):
                    words, levels = threefry(normal_key, k, DRAW), uniform_pair(shape, level_key, k)
                    normals = normal_pair(words[0], words[1], shape.zero)
                    a = gammas[2 * k] = _try_gamma(self.first[k], normals[0], levels[0], a)
                    b = gammas[2 * k + 1] = _try_gamma(self.second[k], normals[1], levels[1], b)
                    waiting |= (a < 0) | (b < 0)
            if not any_lane(waiting):
                break
        for k in range(self.size):
            a, b = gammas[2 * k], gammas[2 * k + 1]
            if self.small:
                levels, alpha, beta = (
                    uniform_pair(shape, fold(key, 0), k),
                    self.first[k],
                    self.second[k],
                )
                tilt = where(beta < 1, log(levels[1]) / beta, 0)
                b *= exp(tilt - where(alpha < 1, log(levels[0]) / alpha, 0))
            out[k] = a / (a + b)

    def centre_all(self, out: Any) -> None:
        for k in range(self.size):
            out[k] = self.first[k] / (self.first[k] + self.second[k])

    def posterior(self, first: Vec, second: Vec, plays: Vec, mean: Vec, excess: Vec) -> tuple:
        """An arm's parameters, from those of its prior and its counts."""
        return fma(plays, mean, first), fma(plays, 1 - mean + excess, second)


@part
class Normals(NamedTuple):
    """Independent normal variables."""

    shape: Shape
    size: int
    first: Any  # [size]: the means
    second: Any  # [size]: the variances
    dispersion: float  # of the rewards

    @classmethod
    def allocate(cls, shape: Shape, first: np.ndarray, second: np.ndarray, noise: Any) -> "Normals":
        return cls(shape, len(first), shape.repeated(first), shape.repeated(second), float(noise))

    def draw_all(self, key: Key, out: Any) -> None:
        for k in range(0, self.size, 2):
            words = threefry(key, k // 2, DRAW)
            normals = normal_pair(words[0], words[1], self.shape.zero)
            for j in range(k, min(k + 2, self.size)):
                out[j] = fma(sqrt(self.second[j]), normals[j - k], self.first[j])

    def centre_all(self, out: Any) -> None:
        for k in range(self.size):
            out[k] = self.first[k]

    def posterior(self, first: Vec, second: Vec, plays: Vec, mean: Vec, excess: Vec) -> tuple:
        precision = plays / self.dispersion
        variance = 1 / (1 / second + precision)
        return fma(mean - first, precision * variance, first), variance
