"""What a user should know before trusting an agent's numbers."""

from collections.abc import Iterator
from typing import Any

from scipy import special

from eluderjax import agents, environments
from eluderjax.factor import MEAN_TOLERANCE, VARIANCE_TOLERANCE
from eluderjax.simulation.results import Tally

FALSE_ALARMS = 0.00135  # three standard errors, one-sided


def findings(env: Any, agent: Any, tally: Tally, instances: int, dtype: str) -> Iterator[str]:
    if tally.failures:
        yield (
            f"{tally.failures:,} of {instances:,} instances met a non-finite value or an illegal "
            f"choice, first instance {tally.first_failure}. They are flagged, and the means leave "
            "them out."
        )
    for name, count in tally.non_finite.items():
        if count:
            yield f"{name!r} is not finite in {count:,} of {instances:,} instances."
    if tally.imprecise:
        cure = 'This run needs float64: set dtype = "float64".'
        yield (
            f"in {tally.imprecise:,} of {instances:,} instances, rounding may have moved a variance "
            f"by {VARIANCE_TOLERANCE:.0%} or a mean by {MEAN_TOLERANCE:.0%} of a standard deviation. "
            + (cure if dtype == "float32" else "Rescale the features, or narrow the prior.")
        )
    uniform, excess, stderr = tally.against_uniform()
    # Student's quantile, since a few instances give a poor standard error.
    margin = stderr * special.stdtrit(max(tally.units - 1, 1), 1 - FALSE_ALARMS) + 1e-4 * uniform
    if excess > margin and not isinstance(agent, agents.Uniform):
        yield (
            f"worse than uniform play, with regret {uniform + excess:,.6g} against {uniform:,.6g}. "
            + _advice(env)
        )


def _advice(env: Any) -> str:
    if isinstance(env, environments.Linear) and env.table is not None:
        unset = [f"{key} = true" for key in ("intercept", "standardize") if not getattr(env, key)]
        if unset:
            return f"The linear model may not fit this table: try {' and '.join(unset)}."
    return "Its class, prior or noise may not fit the environment."
