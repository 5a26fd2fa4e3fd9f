"""Every `Indexed` agent, on vectors. `rules` describes a rule's methods.

A source is an estimator that can `show` its statistics of the offered actions to the formula.
"""

import math
from typing import Any, NamedTuple

from eluderjax.kernels.cpu.choice import Listed, rank_all, winner
from eluderjax.kernels.cpu.counts import Counts
from eluderjax.kernels.cpu.draws import Key, fold
from eluderjax.kernels.cpu.gaussian import Factor, dot
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.machine import run
from eluderjax.kernels.cpu.memory import Shape, advance, gather, scatter, scratch
from eluderjax.kernels.cpu.variates import fill_normals, uniform_pair
from eluderjax.kernels.cpu.vector import Vec, convert, where
from eluderjax.kernels.formula import Input

ROUND, SPOT, LEVEL, UNIFORMS, NORMALS, PLAYS, MEANS, EXCESS, SQUARES, FIRST, SECOND, VARIANCES = (
    map(int, Input)
)


@part
class Arms(NamedTuple):
    """`SampleMeans` and `ArmPosterior`."""

    shape: Shape
    counts: Counts
    squares: Any  # [actions]
    first: Any  # [actions]: the prior's parameters
    second: Any  # [actions]

    def reset(self) -> None:
        self.counts.reset()
        for k in range(self.counts.size):
            self.squares[k] = self.shape.zero

    def show(self, offers: Any, memory: Any, places: Any) -> None:
        counts, size = self.counts, offers.shown.size
        for k in range(size * (places[PLAYS] >= 0)):
            memory[places[PLAYS] + k] = convert(offers.at_row(counts.plays, k), self.shape.zero)
        columns = (counts.means, counts.excess, self.squares, self.first, self.second)
        for column in range(len(columns)):
            at = places[MEANS + column]
            for k in range(size * (at >= 0)):
                memory[at + k] = offers.at_row(columns[column], k)

    def learn(self, x: Any, action: Vec, t: int) -> None:
        reward, before = x[self.shape.dim], gather(self.counts.means, action, 0)
        growth = (reward - before) * (reward - self.counts.add(action, reward)[1])
        scatter(self.squares, action, gather(self.squares, action, 0) + growth)

    def forget(self, action: Vec, gone: Vec) -> None:
        self.counts.forget(action, gone)
        scatter(self.squares, action, where(gone, 0, gather(self.squares, action, 0)))

    def diagnose(self) -> tuple[Vec, Vec]:
        return self.shape.zero, self.shape.zero


@part
class Gaussian(NamedTuple):
    """A ridge fit, a Gaussian posterior or an online Laplace one."""

    shape: Shape
    factor: Factor
    model: Any
    unconverged: Any  # [1]

    def reset(self) -> None:
        self.factor.reset()
        self.unconverged[0] = self.shape.zero

    def show(self, offers: Any, memory: Any, places: Any) -> None:
        shape, shown = self.shape, offers.shown
        theta, work = scratch(shape), scratch(shape)
        self.factor.mean(theta)
        for k in range(shown.size * (places[MEANS] >= 0)):
            memory[places[MEANS] + k] = dot(shape, advance(shown.features, k * shape.dim), theta)
        for k in range(shown.size * (places[VARIANCES] >= 0)):
            x = advance(shown.features, k * shape.dim)
            memory[places[VARIANCES] + k] = self.factor.whiten(x, work)

    def learn(self, x: Any, action: Vec, t: int) -> None:
        self.unconverged[0] += self.model.observe(self.factor, x)

    def diagnose(self) -> tuple[Vec, Vec]:
        return self.factor.rounding_error(), self.unconverged[0]


@part
class Scored(NamedTuple):
    shape: Shape
    source: Any
    listed: Listed
    code: Any  # scalars
    steps: int  # of the code
    memory: Any
    places: Any  # scalars: where the formula wants each `Input`
    result: int
    learning_rounds: int
    spoilt: Any  # [1]: 0, or NaN once a score has been NaN

    def start(self, theta: Any, key: Key) -> None:
        self.source.reset()
        self.spoilt[0] = self.shape.zero
        if self.places[SPOT] >= 0:
            self.memory[self.places[SPOT]] = uniform_pair(self.shape, fold(key, 0), 0)[0]

    def choose(self, offers: Any, t: int, key: Key) -> Vec:
        shape, memory, places, size = self.shape, self.memory, self.places, offers.shown.size
        self.source.show(offers, memory, places)
        if places[ROUND] >= 0:
            memory[places[ROUND]] = shape.zero + t
        if places[LEVEL] >= 0:
            memory[places[LEVEL]] = uniform_pair(shape, key, 0)[0]
        if places[NORMALS] >= 0:
            fill_normals(shape, fold(key, 1), advance(memory, places[NORMALS]), size)
        if places[UNIFORMS] >= 0:
            own = fold(key, 0)
            for k in range(0, size, 2):
                pair = uniform_pair(shape, own, k // 2)
                for j in range(k, min(k + 2, size)):
                    memory[places[UNIFORMS] + j] = pair[j - k]
        run(shape, self.code, self.steps, memory)
        spoilt = self.spoilt[0]
        for k in range(size):
            score = self.listed.scores[k] = memory[self.result + k]
            spoilt = where(score == score, spoilt, math.nan)
        self.spoilt[0] = spoilt
        return winner(shape, rank_all(shape, self.listed, size, t), self.listed, size, key)

    def learn(self, x: Any, action: Vec, t: int) -> None:
        if t <= self.learning_rounds:
            self.source.learn(x, action, t)

    def forget(self, action: Vec, gone: Vec) -> None:
        self.source.forget(action, gone)

    def width(self, x: Any, action: Vec) -> Vec:
        return self.shape.zero

    def diagnose(self) -> tuple[Vec, Vec]:
        error, incidents = self.source.diagnose()
        return error + self.spoilt[0], incidents
