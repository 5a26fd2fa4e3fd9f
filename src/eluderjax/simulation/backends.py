"""The choice of a back end for each agent."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eluderjax.compiler.graph import Unsupported
from eluderjax.errors import InputError
from eluderjax.kernels.gpu import variant
from eluderjax.kernels.player import Player
from eluderjax.simulation import gpu_check
from eluderjax.simulation.episode import is_episodic
from eluderjax.simulation.fused_path import FusedPlayer
from eluderjax.simulation.jax_path import JaxPlayer, devices
from eluderjax.simulation.stretch_player import Programs, precision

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
        common = (agent, self._seed, self._checkpoints, records, self._dtype)
        if self._backend != "jax":
            if not is_episodic(env) and (on_gpu := self._gpu_kernel(env, agent, records)):
                return on_gpu
            if self._backend == "fused" or devices()[0].platform == "cpu":
                try:
                    fused = FusedPlayer(env, *common, programs=self._programs)
                    if self._backend == "fused" or not fused.is_slower_than_xla:
                        return fused
                except Unsupported as reason:
                    if self._backend == "fused":
                        raise InputError(
                            f'the run cannot be fused, because {reason}. Use the backend "auto" '
                            'or "jax".'
                        ) from None
                    self._fall_back(str(reason))
        return JaxPlayer(env, *common, self._block_size, self._programs)

    def _gpu_kernel(self, env: Any, agent: Any, records: Mapping[str, Any]) -> Player | None:
        if not (cards := nvidia_devices()):
            return None
        chosen = variant.choose(env, agent, records, self._dtype)
        if isinstance(chosen, str):
            if self._backend == "fused":
                self._fall_back(chosen)
            return None
        if fault := gpu_check.fault(chosen, env, agent, cards[0]):
            self._fall_back(fault)
            return None
        from eluderjax.kernels.gpu.launch import Kernel  # imports CuPy

        with precision(self._dtype):
            return Kernel(chosen, env, agent, self._seed, self._checkpoints, records, cards)

    def _fall_back(self, reason: str) -> None:
        instead = "the CPU kernel" if self._backend == "fused" else "the slower JAX path"
        if (finding := f"{instead} ran, because {reason}.") not in self.findings:
            self.findings.append(finding)


def nvidia_devices() -> list[Any]:
    """JAX's default devices, if they are NVIDIA's. Only those of one kind round alike."""
    first = (found := devices())[0]
    if first.platform != "gpu" or "cuda" not in first.client.platform_version.lower():
        return []
    return [device for device in found if device.device_kind == first.device_kind]
