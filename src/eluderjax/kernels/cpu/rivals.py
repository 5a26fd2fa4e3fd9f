"""The actions that may overtake the leader under a Gaussian belief, on vectors."""

from typing import Any, NamedTuple

import numpy as np

from eluderjax.kernels.cpu.choice import Listed, rank_all
from eluderjax.kernels.cpu.gaussian import dot
from eluderjax.kernels.cpu.jit import part
from eluderjax.kernels.cpu.memory import Shape, gather, scatter, scratch
from eluderjax.kernels.cpu.vector import Vec, any_lane, convert, lane_max, where


@part
class Rivals(NamedTuple):
    """A rule fills in the means, as `listed.scores`, and `whitened`, and then calls `enlist`."""

    shape: Shape
    listed: Listed
    whitened: Any  # [offered, d]
    ids: Any  # [offered] words
    gaps: Any  # [offered]: the leader's mean less each rival's
    offsets: Any  # [offered, d]: each rival's whitened features less the leader's

    @classmethod
    def allocate(cls, shape: Shape, listed: Listed, size: int) -> "Rivals":
        whitened, offsets = shape.vectors(size, shape.dim), shape.vectors(size, shape.dim)
        ids = shape.vectors(size, dtype=np.uint32)
        return cls(shape, listed, whitened, ids, shape.vectors(size), offsets)

    def enlist(self, size: int, reach: Vec) -> tuple[int, Vec]:
        """List those that pass the leader for some θ with ‖θ − θ̂‖²_V ≤ `reach`.

        Returns the longest lane's count, and the leader. A shorter list is filled up with it.
        """
        shape, means, d = self.shape, self.listed.scores, self.shape.dim
        top, leader, _ = rank_all(shape, self.listed, size, 1)
        lead, offset, found = scratch(shape), scratch(shape), shape.word
        for j in range(d):
            lead[j] = gather(self.whitened, leader * d, j)
        for k in range(size):
            for j in range(d):
                offset[j] = self.whitened[k * d + j] - lead[j]
            near = (top - means[k]) * (top - means[k]) < reach * dot(shape, offset, offset)
            if any_lane(near):
                scatter(self.ids, found, shape.word + k)
                found += where(near, shape.word + 1, 0)
        count = int(lane_max(convert(found, shape.zero)))
        for i in range(count):
            rival = where(found > i, self.ids[i], leader)
            self.gaps[i] = top - gather(means, rival, 0)
            for j in range(d):
                self.offsets[i * d + j] = gather(self.whitened, rival * d, j) - lead[j]
        return count, leader
