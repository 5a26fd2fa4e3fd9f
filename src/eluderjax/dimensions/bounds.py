"""Upper bounds on the eluder dimension of linear classes and GLMs (Russo and Van Roy 2013)."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import optimize

from eluderjax import checks, classes
from eluderjax.dimensions.balls import features_of
from eluderjax.dimensions.reading import scale_of


class UpperBounds(NamedTuple):
    """Two forms of one bound, of which the first is the tighter. Either may be infinite."""

    implicit: float
    closed: float
    slope_ratio: float  # r


def upper_bounds(function_class: Any, eps: float, actions: Any = None) -> UpperBounds:
    """The `UpperBounds` of a `Linear` or a `GLM`, whose link has slopes from h̲ to h̄ = r h̲.

    With B(x, α) = max{B : (1 + x)ᴮ ≤ αB + 1}, the implicit form is d·B(1/2r², (2Sγh̲/ε)²) + 1, and
    the closed one 3dr²·e/(e − 1)·ln(3r² + 3r²(2Sγh̄/ε)²) + 1.

    Args:
        actions: features [K, d], whose largest norm then serves as γ.
    """
    checks.instance("function_class", function_class, classes.Linear, classes.GLM)
    eps, dim, reach = float(scale_of("eps", eps)), function_class.dim, function_class.feature_bound
    if actions is not None:
        reach = np.linalg.norm(features_of(function_class, actions), axis=1).max()
    low = high = 1.0
    if isinstance(function_class, classes.GLM):
        with jax.enable_x64(True):
            same = classes.GLM(dim, function_class.link, function_class.norm_bound, reach)
            low, high = map(float, same.slopes())
    ratio = high / low if low > 0 and math.isfinite(high) else math.inf
    if not eps or ratio > 1e100:
        return UpperBounds(math.inf, math.inf, ratio)
    with np.errstate(divide="ignore"):
        log_span = 2 * (np.log(2 * function_class.norm_bound * reach) - math.log(eps))
    implicit = dim * _crossing(0.5 / ratio**2, log_span + 2 * math.log(low)) + 1
    logarithm = math.log(3 * ratio**2) + np.logaddexp(0, log_span + 2 * math.log(high))
    closed = 3 * dim * ratio**2 * math.e / (math.e - 1) * logarithm + 1
    return UpperBounds(float(implicit), float(closed), ratio)


def _crossing(x: float, log_alpha: float) -> float:
    """B(x, α). With y = B ln(1 + x) it solves (eʸ − 1)/y = α/ln(1 + x), in logarithms."""
    rate = math.log1p(x)
    if (target := log_alpha - math.log(rate)) <= 1e-12:
        return 0.0

    def excess(y: float) -> float:
        return y + math.log(-math.expm1(-y) / y) - target

    return optimize.brentq(excess, target, 2 * target + 1e-9, xtol=1e-300, rtol=1e-14) / rate
