"""`eluderjax.inference.data.Counts`, on vectors."""

from typing import Any, NamedTuple

import numpy as np

from eluderjax.factor import kahan_add
from eluderjax.kernels.cpu.jit import inlined, part
from eluderjax.kernels.cpu.memory import Shape, gather, scatter
from eluderjax.kernels.cpu.vector import Vec, convert

inlined(kahan_add)


@part
class Counts(NamedTuple):
    shape: Shape
    size: int
    plays: Any  # [size] words
    means: Any  # [size]
    excess: Any  # [size]

    @classmethod
    def allocate(cls, shape: Shape, size: int) -> "Counts":
        plays = shape.vectors(size, dtype=np.uint32)
        return cls(shape, size, plays, shape.vectors(size), shape.vectors(size))

    def reset(self) -> None:
        for k in range(self.size):
            self.plays[k] = self.shape.word
            self.means[k] = self.excess[k] = self.shape.zero

    def weight(self, k: int) -> Vec:
        return convert(self.plays[k], self.shape.zero)

    def add(self, action: Vec, reward: Vec) -> tuple[Vec, Vec, Vec]:
        """Returns the action's new plays, mean and excess."""
        plays = gather(self.plays, action, 0) + 1
        weight = convert(plays, reward)
        mean, excess = gather(self.means, action, 0), gather(self.excess, action, 0)
        mean, excess = kahan_add(mean, excess, (reward - mean + excess) / weight)
        scatter(self.plays, action, plays)
        scatter(self.means, action, mean)
        scatter(self.excess, action, excess)
        return weight, mean, excess
