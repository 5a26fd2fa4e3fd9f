"""What the simulator asks of a back end, fused or not."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np


class Outcome(NamedTuple):
    """What a run of consecutive instances gave."""

    regret: np.ndarray  # [instances, checkpoints]
    uniform_regret: np.ndarray  # [instances]: what uniform play expects on the same offers
    records: dict[str, np.ndarray]  # each [instances, checkpoints, ...]
    diagnostics: dict[str, np.ndarray]  # each [instances]


class Player(Protocol):
    """One agent in one environment. Building it validates the pair, before the slow `compile`."""

    backend: str
    device: str
    block_size: int  # instances that are computed together
    block_bytes: int  # an estimate of the working memory of one block

    @property
    def records(self) -> Mapping[str, Any]:
        """For each record, an object with the `shape` and `dtype` of one value."""

    def compile(self) -> None: ...

    def play(self, first: int, count: int) -> Outcome:
        """Play `count` instances from `first`, a multiple of `block_size`, on. Thread-safe."""

    def steps_done(self) -> int:
        """Instance-steps so far, counting the instances that only pad a block."""

    def stop(self) -> None:
        """Make every `play` return soon, with an outcome that is not to be used."""
