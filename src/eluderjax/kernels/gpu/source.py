"""A variant's CUDA source: its constants, and then the files in `cuda/` that it needs."""

from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

import numpy as np

from eluderjax import factor, random
from eluderjax.classes import ball, divergences, variates
from eluderjax.inference import finite, newton, tracking
from eluderjax.kernels import support
from eluderjax.kernels.gpu import job
from eluderjax.kernels.gpu.variant import FINITE_RULES, WARP, Variant

# The source spells out each fused multiply-add, so two copies of an expression round alike, and
# nothing rearranges a Kahan sum. Division and roots are within two roundings.
OPTIONS = ("--std=c++17", "--fmad=false", "--prec-div=false", "--prec-sqrt=false")
_POOL_NEEDS = {"featured": ("factor", "ball", "logistic"), "tabled": ("categorical",)}


def source(variant: Variant) -> str:
    parts = [
        *("team", "draws", "choice"),
        *(*_POOL_NEEDS[variant.pool], variant.pool, "world"),
        *(*["misfits"] * (variant.rule in FINITE_RULES), variant.rule),
    ]
    folder = resources.files("eluderjax.kernels.gpu") / "cuda"
    names = [*(f"{part}.cuh" for part in parts), "driver.cu"]
    files = (f'#line 1 "{name}"\n{(folder / name).read_text("utf-8")}' for name in names)
    # ASCII, since a compiler may be handed the text through a file in the locale's encoding.
    return "\n".join([*_prelude(variant), *files]).encode("ascii", "replace").decode()


def _prelude(variant: Variant) -> Iterator[str]:
    itemsize = np.dtype(variant.dtype).itemsize
    yield f"using Real = {'float' if itemsize == 4 else 'double'};"
    yield "using Word = unsigned int;"
    for name, value in _constants(variant).items():
        kind = {bool: "bool", int: "int", float: "Real"}[type(value)]
        yield f"constexpr {kind} {name.upper()} = {str(value).lower()};"
    lists: dict[str, Sequence] = {
        "ROTATIONS": [rotation for group in random.ROTATIONS for rotation in group],
        "SINE_SERIES": random.sine_series(itemsize),
        "ATANH_SERIES": divergences.atanh_series(itemsize),
    }
    for name, values in lists.items():
        yield f"#define {name} {', '.join(map(str, values))}"
    yield "struct Job {"
    yield from (f"    {kind} {name};" for name, kind in job.FIELDS.items())
    yield "};"
    yield f'static_assert(sizeof(Job) == {job.layout(variant.dtype).itemsize}, "the host\'s Job");'


def _constants(variant: Variant) -> dict[str, Any]:
    """The variant's own, and those of the JAX path, so that each is defined once."""
    borrowed = {
        random: ("STREAMS", "KEY_PARITY", "DRAW", "FOLD", "TIE", "TIE_EPSILONS"),
        factor: ("VARIANCE_TOLERANCE", "MEAN_TOLERANCE"),
        ball: ("STAGES", "TRIES_PER_STAGE"),
        variates: ("BLOCK",),
        divergences: ("LOG_ZERO", "CLOSE"),
        finite: ("RECOUNT_ROUNDS",),
        newton: ("SCALAR_STEPS", "LEAST_CURVATURE"),
        tracking: ("REFRESH_ROUNDS", "REFRESH_FALL"),
    }
    return {
        **{name: value for name, value in variant._asdict().items() if isinstance(value, int)},
        "warp": WARP,
        "team": variant.team,
        "spread": variant.spread,
        "epsilon": float(np.finfo(variant.dtype).eps),
        "newton_tolerance": newton.tolerance(variant.dtype),
        "feature_reach": variant.dim**-0.5,
        **{stream.name: int(stream) for stream in random.Stream},
        **{name: place for place, name in enumerate(support.NOISES)},
        **{name: getattr(module, name) for module, names in borrowed.items() for name in names},
    }
