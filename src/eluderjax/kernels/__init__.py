"""Fused loops that run a whole horizon of a built-in agent and environment in one call."""
