"""The CPU kernel: numba code over explicit vectors, with one instance in each lane."""
