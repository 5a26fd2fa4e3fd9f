"""`eluderjax.classes.variates`, on vectors."""

from typing import Any, NamedTuple

import numpy as np

from eluderjax.classes.variates import MOST_TRIES, QUARTIC_SERIES, SMALL_STEP
from eluderjax.kernels.cpu.draws import Key, fold, normal_pair, threefry, uniform
from eluderjax.kernels.cpu.functions import exp, log, polynomial
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape, gather, scatter
from eluderjax.kernels.cpu.vector import Vec, absolute, any_lane, convert, fma, larger, sqrt, where
from eluderjax.random import DRAW

RETRIED_TOGETHER = 32  # gammas
_quartic_rest = polynomial(lambda _: QUARTIC_SERIES)


@inlined
def uniform_pair(shape: Shape, key: Key, number: Any) -> tuple[Vec, Vec]:
    first, second = threefry(key, number, DRAW)
    return uniform(first, shape.zero), uniform(second, shape.zero)


@inlined
def fill_normals(shape: Shape, key: Key, out: Any, count: int) -> None:
    for k in range(0, count, 2):
        words = threefry(key, k // 2, DRAW)
        pair = normal_pair(words[0], words[1], shape.zero)
        for j in range(k, min(k + 2, count)):
            out[j] = pair[j - k]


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
def _try_gamma(shape: Vec, normal: Vec, log_level: Vec, rejected: Any) -> Vec:
    """A proposal, or `rejected` in the lanes that do not accept it."""
    d = where(shape < 1, shape + 1, shape) - 1 / 3
    y = normal / sqrt(9 * d)
    far = log(1 + y) - y * (1 - y * (0.5 - y * (1 / 3)))
    rest = where(absolute(y) < SMALL_STEP, (y * y) * (y * y) * _quartic_rest(y), far)
    return where((y > -1) & (log_level < 3 * d * rest), d * (1 + y) * (1 + y) * (1 + y), rejected)


@part
class Betas(NamedTuple):
    """Independent Beta variables."""

    shape: Shape
    size: int
    first: Any  # [size]: α
    second: Any  # [size]: β
    gammas: Any  # [size, 2]
    logs: Any  # [size, 2], for passing use
    words: Any  # [size, 2] words, for passing use
    small: bool  # whether a shape may be below 1

    @classmethod
    def allocate(cls, shape: Shape, first: np.ndarray, second: np.ndarray) -> "Betas":
        small = bool(min(first.min(), second.min()) < 1)
        laws = shape.repeated(first), shape.repeated(second)
        gammas, logs, words = (
            shape.vectors(len(first), 2, dtype=t) for t in (None, None, np.uint32)
        )
        return cls(shape, len(first), *laws, gammas, logs, words, small)

    def set_shape(self, j: int, value: Vec) -> None:
        """Set the shape of `gammas[j]`."""
        (self.second if j & 1 else self.first)[j >> 1] = value

    def draw_tilted(self, key: Key) -> None:
        """Fill `gammas` and `logs` as `tilted_gamma` does."""
        self.draw_gammas(key)
        tilt_key = fold(key, 0)
        for k in range(self.size):
            self.logs[2 * k], self.logs[2 * k + 1] = uniform_pair(self.shape, tilt_key, k)
        for j in range(2 * self.size):
            own = (self.second if j & 1 else self.first)[j >> 1]
            self.logs[j] = where(own < 1, log(self.logs[j]) / own, 0)

    def draw_gammas(self, key: Key) -> None:
        """The first tries go stage by stage, in short loops whose turns the processor overlaps."""
        shape, gammas, logs = self.shape, self.gammas, self.logs
        normal_key, level_key = fold(key, 1), fold(key, 2)
        for k in range(self.size):
            words = threefry(normal_key, k, DRAW)
            logs[2 * k], logs[2 * k + 1] = uniform_pair(shape, level_key, k)
            self.words[2 * k], self.words[2 * k + 1] = words
        for k in range(self.size):
            first, second = self.words[2 * k], self.words[2 * k + 1]
            gammas[2 * k], gammas[2 * k + 1] = normal_pair(first, second, shape.zero)
        for j in range(2 * self.size):
            logs[j] = log(logs[j])
        for k in range(self.size):
            gammas[2 * k] = _try_gamma(self.first[k], gammas[2 * k], logs[2 * k], -1)
            gammas[2 * k + 1] = _try_gamma(self.second[k], gammas[2 * k + 1], logs[2 * k + 1], -1)
        for start in range(0, 2 * self.size, RETRIED_TOGETHER):
            self.retry(key, start, min(start + RETRIED_TOGETHER, 2 * self.size))

    def draw_all(self, key: Key, out: Any) -> None:
        shape, gammas = self.shape, self.gammas
        self.draw_gammas(key)
        for k in range(self.size):
            a, b = gammas[2 * k], gammas[2 * k + 1]
            if self.small:
                levels = uniform_pair(shape, fold(key, 0), k)
                alpha, beta = self.first[k], self.second[k]
                tilt = where(beta < 1, log(levels[1]) / beta, 0)
                b *= exp(tilt - where(alpha < 1, log(levels[0]) / alpha, 0))
            out[k] = a / (a + b)

    def retry(self, key: Key, start: int, end: int) -> None:
        """Each lane works through its own rejected gammas, which hold minus their tries so far."""
        shape = self.shape
        for _ in range(RETRIED_TOGETHER * MOST_TRIES):
            place, drawn = shape.word + start, self.gammas[start]
            for j in range(start + 1, end):
                rejected = self.gammas[j] < 0
                place, drawn = where(rejected, j, place), where(rejected, self.gammas[j], drawn)
            if not any_lane(drawn < 0):
                break
            arm, even = place >> 1, (place & 1) == 0
            tries = convert(larger(0 - drawn, 0), shape.word)
            words = threefry(fold(key, 2 * tries + 1), arm, DRAW)
            levels = uniform_pair(shape, fold(key, 2 * tries + 2), arm)
            normals = normal_pair(words[0], words[1], shape.zero)
            again = _try_gamma(
                where(even, gather(self.first, arm, 0), gather(self.second, arm, 0)),
                where(even, normals[0], normals[1]),
                log(where(even, levels[0], levels[1])),
                drawn - 1,
            )
            scatter(self.gammas, place, where(drawn < 0, again, drawn))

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
        fill_normals(self.shape, key, out, self.size)
        for k in range(self.size):
            out[k] = fma(sqrt(self.second[k]), out[k], self.first[k])

    def posterior(self, first: Vec, second: Vec, plays: Vec, mean: Vec, excess: Vec) -> tuple:
        precision = plays / self.dispersion
        variance = 1 / (1 / second + precision)
        return fma(mean - first, precision * variance, first), variance
