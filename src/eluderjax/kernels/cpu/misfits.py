"""`eluderjax.inference.finite.Misfits` for all lanes.

Here a vector runs over functions and the lanes take turns, since each reads another column.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from eluderjax.kernels.cpu.counts import Counts
from eluderjax.kernels.cpu.functions import bernoulli_divergence, floored_log
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import Shape, advance, as_scalars, gather, scratch
from eluderjax.kernels.cpu.vector import (
    Vec,
    any_lane,
    convert,
    fma,
    lane,
    lane_max,
    negate,
    smaller,
    where,
)


@part
class Misfits(NamedTuple):
    shape: Shape
    table: Any  # [functions, actions], as in `pools.Rows`
    functions: int
    vectors: int  # the vectors that the functions fill, padded to whole blocks
    columns: Any  # [lanes or 1, actions, vectors]
    own: bool  # whether each lane has its own table
    first: Any  # [vectors]: 0, or infinite for padding and for what the prior excludes
    values: Any  # [lanes, vectors]
    least: Any  # [1]
    counts: Counts
    bernoulli: bool
    noiseless: bool

    def reset(self) -> None:
        shape, actions = self.shape, self.counts.size
        self.counts.reset()
        self.least[0] = shape.zero
        for n in range(shape.lanes):
            for i in range(self.vectors):
                self.values[n * self.vectors + i] = self.first[i]
        for k in range(actions if self.own else 0):
            for f in range(self.functions):
                entries = shape.zero + self.table[f * actions + k]
                for n in range(shape.lanes):
                    as_scalars(self.column(n, k))[f] = lane(entries, n)

    def column(self, n: int, action: int) -> Any:
        return advance(self.columns, (n * self.own * self.counts.size + action) * self.vectors)

    def entry(self, n: int, row: int, action: int) -> float:
        return lane(self.shape.zero + self.table[row * self.counts.size + action], n)

    def of_lane(self, n: int) -> Any:
        return advance(self.values, n * self.vectors)

    def deviance(self, observed: Vec, mean: Vec) -> Vec:
        if self.bernoulli:
            return 2 * bernoulli_divergence(observed, mean)
        return (observed - mean) * (observed - mean)

    def charge(self, n: int, action: int, plays: float, mean: float) -> None:
        """Add to lane n so many plays of one action, with this mean reward."""
        zero, values, column = self.shape.zero, self.of_lane(n), self.column(n, action)
        shift, weight, observed = zero + as_scalars(self.least)[n], zero + plays, zero + mean
        least = other = zero + math.inf  # two chains, so that neither waits for the other
        if self.bernoulli and mean in (0.0, 1.0):
            for i in range(self.vectors):
                chance = column[i] if mean else 1 - column[i]
                values[i] = fma(-2 * weight, floored_log(chance), values[i] - shift)
                least, other = smaller(values[i], other), least
        else:
            for i in range(self.vectors):
                values[i] = fma(weight, self.deviance(observed, column[i]), values[i] - shift)
                least, other = smaller(values[i], other), least
        as_scalars(self.least)[n] = -lane_max(0 - smaller(least, other))

    def recount(self, n: int) -> None:
        """Lane n's values afresh from the counts, relative to the function that was best."""
        zero, values, best = self.shape.zero, self.of_lane(n), self.leader(n, 0)
        for i in range(self.vectors):
            values[i] = self.first[i]
        for k in range(self.counts.size):
            plays = lane(self.counts.plays[k], n)
            if plays > 0:
                column, observed = self.column(n, k), zero + lane(self.counts.means[k], n)
                own = self.deviance(observed, zero + as_scalars(column)[best])
                for i in range(self.vectors):
                    values[i] = fma(
                        zero + plays, self.deviance(observed, column[i]) - own, values[i]
                    )
        least = zero + math.inf
        for i in range(self.vectors):
            least = smaller(values[i], least)
        as_scalars(self.least)[n] = -lane_max(0 - least)

    def leader(self, n: int, word: int) -> int:
        """One of lane n's best functions, as `random.argmax` picks it with this word."""
        values, least = self.of_lane(n), as_scalars(self.least)[n]
        ties = found = 0
        for second_pass in range(2):
            wanted = np.int64(word) * ties >> 32 if second_pass else -1
            ties = 0
            for i in range(self.vectors):
                if any_lane(values[i] <= least):
                    for j in range(self.shape.lanes):
                        if lane(values[i], j) <= least:
                            found = i * self.shape.lanes + j if ties == wanted else found
                            ties += 1
        return found

    def ruled_out(self) -> Vec:
        shape, work = self.shape, scratch(self.shape)
        for n in range(shape.lanes):
            as_scalars(work)[n] = self.leader(n, 0)
        rows, flags = convert(work[0], shape.word) * self.counts.size, shape.zero
        for k in range(self.counts.size if self.bernoulli or self.noiseless else 0):
            mean = gather(self.table, rows, k)
            certain = (mean == 0) | (mean == 1) if self.bernoulli else shape.zero == 0
            wrong = (self.counts.plays[k] > 0) & negate(self.counts.means[k] == mean)
            flags = where(certain & wrong, 1, flags)
        return flags
