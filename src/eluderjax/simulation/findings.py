"""What a user should know before trusting an agent's numbers."""

from collections.abc import Iterator
from typing import Any

from eluderjax import agents, environments
from eluderjax.factor import MEAN_TOLERANCE, VARIANCE_TOLERANCE
from eluderjax.simulation.moments import estimate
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
            f"in {tally.imprecise:,} of {instances:,} instances, rounding may have moved a "
            f"variance by {VARIANCE_TOLERANCE:.0%} or a mean by {MEAN_TOLERANCE:.0%} of a standard "
            "deviation. "
            + (cure if dtype == "float32" else "Rescale the features, or narrow the prior.")
        )
    uniform, excess, stderr = tally.against_uniform()
    worse = excess > 1e-4 * uniform and not isinstance(agent, agents.Uniform)  # beyond rounding
    if worse and excess > _margin(env, tally):
        yield (
            f"worse than uniform play, with regret {estimate(uniform + excess, stderr)} "
            f"against {uniform:,.6g}. {_advice(env)}"
        )


def _margin(env: Any, tally: Tally) -> float:
    """The excess over uniform play that is put down to chance."""
    if isinstance(env, environments.Linear) and env.means is not None:
        return 0.0  # nothing promises that the model fits a table of means
    from scipy import special  # slow to import, and seldom needed

    # Student's quantile, since a few instances give a poor standard error.
    return special.stdtrit(tally.units - 1, 1 - FALSE_ALARMS) * tally.against_uniform()[2]


def _advice(env: Any) -> str:
    if not isinstance(env, environments.Linear) or env.table is None:
        return "Its class, prior or noise may not fit the environment."
    unset = [f"{key} = true" for key in ("intercept", "standardize") if not getattr(env, key)]
    keys = f"try {' and '.join(unset)}, and " if unset else ""
    return f"The model may not fit this table: {keys}check prior_variance and noise_sd."
