"""The choice of a back end for each agent."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eluderjax.errors import InputError
from eluderjax.kernels import support
from eluderjax.kernels.player import Player
from eluderjax.simulation.jax_path import JaxPlayer, Programs, precision

BACKENDS = ("auto", "jax", "fused")


class Backends:
    """Makes the players of one run."""

    def __init__(
        self, backend: str, block_size: int | None, seed: int, checkpoints: np.ndarray, dtype: str
    ) -> None:
        self._backend, self._block_size = backend, block_size
        self._seed, self._checkpoints, self._dtype = seed, checkpoints, dtype
        self._programs = Programs()
        self.findings: list[str] = []  # warnings for the result

    def player(self, env: Any, agent: Any, records: Mapping[str, Any]) -> Player:
        common = (env, agent, self._seed, self._checkpoints, records, self._dtype)
        obstacle = support.obstacle(env, agent, records)
        if obstacle and self._backend == "fused":
            raise InputError(f'{obstacle}. Use the backend "auto" or "jax".')
        if obstacle or self._backend == "jax":
            return JaxPlayer(*common, self._block_size, self._programs)
        from eluderjax.kernels.cpu.launch import Kernel  # imports numba

        with precision(self._dtype):
            return Kernel(*common)
