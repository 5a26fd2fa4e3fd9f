"""Additive noise on rewards."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from eluderjax import checks, random
from eluderjax.piece import Piece

NOISELESS_SD = 1e-3


class _Additive(Piece):
    sd: Any = 1.0

    def __post_init__(self) -> None:
        self._set(sd=checks.number("noise_sd", self.sd, zero=True))

    @property
    def sub_gaussian(self) -> Any:
        """σ such that the noise is σ-sub-Gaussian."""
        return self.sd


class GaussianNoise(_Additive):
    """N(0, sd²), which is sd-sub-Gaussian."""

    def sample(self, mean: Array, key: Array) -> Array:
        return mean + self.sd * random.normal(key)


class UniformNoise(_Additive):
    """Bounded noise: uniform on ±√3·sd, which has variance sd² and is sd-sub-Gaussian."""

    def sample(self, mean: Array, key: Array) -> Array:
        return mean + self.sd * (3**0.5 * (2 * random.uniform(key) - 1))


def assumed_sd(noise: Any, override: Any) -> Array:
    """The σ that an estimator works with. It divides by σ, so zero becomes `NOISELESS_SD`."""
    sd = jnp.asarray(noise.sub_gaussian if override is None else override, float)
    return jnp.where(sd > 0, sd, NOISELESS_SD)
