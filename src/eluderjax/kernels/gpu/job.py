"""The kernel's one argument: its layout, and its values for an agent in an environment."""

from typing import Any

import numpy as np

from eluderjax import classes, random
from eluderjax.errors import InputError
from eluderjax.kernels import support
from eluderjax.kernels.gpu.variant import FINITE_RULES, GAUSSIAN_RULES, Variant

# Each field's type in C++. Wider ones come first, so that nothing is padded. What a run does not
# have is zero.
FIELDS = {
    "checkpoints": "const int*",  # [points + 1]: rising rounds up to the horizon, and then a 0
    "theta": "const Real*",  # [d], if it is fixed
    "truth_rows": "const Real*",  # [d, d + 1]: the factor of θ's prior
    "features": "const Real*",  # [K, d]
    "means": "const Real*",  # [K]
    "truth_columns": "const Real*",  # [K, F]: the environment's finite class
    "truth_logs": "const Real*",  # [F]: its prior, unless that is uniform
    "rows": "const Real*",  # [d, d + 1]: the agent's first factor
    "columns": "const Real*",  # [K, F]: the agent's own finite class
    "log_prior": "const Real*",  # [F]: its prior, unless that is uniform
    "saved": "void*",  # [blocks]: what one launch leaves for the next
    "regret": "Real*",  # [instances, points]
    "action": "int*",  # the same, if it is recorded
    "reward": "Real*",
    "width": "Real*",
    "finals": "Real*",  # [instances, 3]: uniform play's regret, the rounding error, the incidents
    "noise_sd": "Real",
    "truth_bound": "Real",  # the ball that θ's prior is cut to
    "bound": "Real",  # the ball that draws are cut to, or a radius's S, which is NaN if revealed
    "precision": "Real",  # 1/σ
    "epsilon": "Real",
    "per_log_det": "Real",  # this and the next three are terms of `inference.ellipsoids.Radius`
    "per_log_round": "Real",
    "constant": "Real",
    "per_norm": "Real",
    "scale": "Real",  # nats for each unit of deviance
    "beta": "Real",
    "seed_first": "Word",
    "seed_second": "Word",
    "repeats": "Word",
    "first": "Word",  # the number of the first instance
    "noise": "int",  # its place in `support.NOISES`
    "bits": "int",  # whether a drawn table holds bits
    "truth_row": "int",  # −1 unless it is fixed
    "noiseless": "int",
    "points": "int",
    "points_done": "int",
    "done": "int",  # the launch plays the rounds after this one
    "until": "int",
}


def layout(dtype: str) -> np.dtype:
    scalars = {"Real": dtype, "Word": "uint32", "int": "int32"}
    return np.dtype([(name, scalars.get(c, "uint64")) for name, c in FIELDS.items()], align=True)


def settings(variant: Variant, env: Any, agent: Any, seed: int) -> dict[str, Any]:
    """The fields that describe the pair. A pointer's value is an array on the host."""
    env, hashed = support.played(env), random.hash_seed(seed)
    values = {
        "seed_first": hashed[0],
        "seed_second": hashed[1],
        "repeats": env.repeats,
        "noise": support.NOISES.index(env.noise),
        "noise_sd": env.noise_sd,
        "means": env.means,
        "epsilon": getattr(agent, "epsilon", None),
        **(_featured(env) if variant.pool == "featured" else _tabled(env)),
    }
    if variant.rule in GAUSSIAN_RULES:  # none of these estimators asks for the horizon
        values |= _gaussian(variant, support.start(env, agent, 1).state)
    if variant.rule in FINITE_RULES:
        values |= _finite(*support.start(env, agent, 1)[:2])
    return {name: value for name, value in values.items() if value is not None}


def _featured(env: Any) -> dict[str, Any]:
    return {
        "theta": env.theta if env.means is None else np.zeros(env.shape[1]),
        "truth_rows": env.prior.rows,
        "truth_bound": env.norm_bound,
        "features": env.table,
    }


def _tabled(env: Any) -> dict[str, Any]:
    return {
        "truth_columns": _columns(env.table),
        "truth_logs": env.prior.log_weights,
        "truth_row": -1 if env.theta is None else env.theta,
        "bits": env.entries == "bits",
    }


def _gaussian(variant: Variant, state: Any) -> dict[str, Any]:
    belief = getattr(state, "belief", state)
    rows = belief.factor.rows
    if len(rows) != variant.dim:
        raise InputError(f"the class has dim = {len(rows)}, but there are {variant.dim} features.")
    values = {"rows": rows, "bound": belief.norm_bound}
    if not variant.counting:
        values["precision"] = 1 / belief.noise_sd
    if variant.rule == "ellipsoid":
        values |= state.radius._asdict()
        values["bound"] = values.pop("norm_bound")
    return values


def _finite(estimator: Any, state: support.FiniteStart) -> dict[str, Any]:
    return {
        "columns": _columns(estimator.function_class),
        "log_prior": state.log_prior,
        "scale": state.setting,
        "beta": state.setting,
        "noiseless": state.noise.dispersion == 0,
    }


def _columns(function_class: classes.Finite | None) -> np.ndarray | None:
    return None if function_class is None else np.asarray(function_class.table).T
