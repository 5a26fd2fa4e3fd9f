"""Environments: each draws an instance, offers actions and pays rewards."""

from eluderjax.environments.linear import Linear

__all__ = ["Linear"]
