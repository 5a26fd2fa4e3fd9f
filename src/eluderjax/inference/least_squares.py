"""The exact least-squares confidence set of a linear class."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from eluderjax import checks, classes
from eluderjax.classes.noise import assumed_sd
from eluderjax.factor import VARIANCE_TOLERANCE, Factor, matmul
from eluderjax.inference.ellipsoids import check_delta, log_inverse
from eluderjax.inference.gaussian import linear_class
from eluderjax.piece import Piece
from eluderjax.protocols import FunctionClass, Observation, Offer, Problem

LOGIT_REACH = 40.0  # the dual weight is sought between e⁻⁴⁰ and 1 − e⁻⁴⁰


def squared_radius(
    function_class: FunctionClass, noise_sd: Any, t: Any, delta: Any, alpha: Any
) -> Array:
    """β*_t = 8σ² ln(N(α)/δ) + 2αt (8C + √(8σ² ln(4t²/δ))), for any class."""
    low, high = function_class.range()
    log_cover = function_class.log_covering_number(alpha)
    tail = jnp.sqrt(8 * noise_sd**2 * (2 * jnp.log(2.0 * t) + log_inverse(delta)))
    discretisation = 2 * alpha * t * (8 * (high - low) + tail)
    return 8 * noise_sd**2 * (log_cover + log_inverse(delta)) + discretisation


class LeastSquaresState(NamedTuple):
    factor: Factor  # of Φ = Σ xxᵀ, with first pivots too small to matter
    function_class: classes.Linear
    noise_sd: Array  # []
    alpha: Array  # []
    rounds: Array  # [] int32: observations so far
    axes: Array  # [d, d]: the eigenvectors of Φ, as rows
    lengths: Array  # [d]: the square roots of its eigenvalues
    centre: Array  # [d]: θ̂ along the axes


class LeastSquares(Piece):
    """The set {θ : ‖θ‖ ≤ S, Σ_k ((θ − θ̂)ᵀx_k)² ≤ β_t} of Russo and Van Roy (2013).

    θ̂ is the least-squares fit within the ball, and the shortest one where there are several. The
    bounds are the true inf and sup over ellipsoid and ball together, also while the ellipsoid is
    degenerate. With β_t = β*_t the set holds a θ of the ball in all rounds at once with
    probability at least 1 − 2δ. A round costs O(d³ + nd²).

    Args:
        delta: δ, in (0, 1].
        alpha: α, the scale of the cover. The default is 1/T².
        norm_bound: S, in place of the problem's.
        noise_sd: σ, in place of the problem's.
        beta: a constant to use for β_t. It carries no guarantee.
    """

    delta: Any = 0.05
    alpha: Any = None
    norm_bound: Any = None
    noise_sd: Any = None
    beta: Any = None

    def __post_init__(self) -> None:
        self._set(
            delta=check_delta(self.delta),
            alpha=checks.number("alpha", self.alpha, optional=True),
            norm_bound=checks.number("norm_bound", self.norm_bound, optional=True),
            noise_sd=checks.number("noise_sd", self.noise_sd, zero=True, optional=True),
            beta=checks.number("beta", self.beta, optional=True),
        )

    def init(self, problem: Problem, key: Array | None = None) -> LeastSquaresState:
        given = linear_class(self, problem)
        bound = given.norm_bound if self.norm_bound is None else self.norm_bound
        function_class = jax.tree.map(
            lambda leaf: jnp.maximum(jnp.asarray(leaf, float), checks.SMALLEST),
            classes.Linear(given.dim, bound, given.feature_bound),
        )
        zeros = jnp.zeros(given.dim)
        return LeastSquaresState(
            factor=Factor.start(_first_pivot(function_class) * jnp.eye(given.dim, given.dim + 1)),
            function_class=function_class,
            noise_sd=assumed_sd(problem.noise, self.noise_sd),
            alpha=jnp.asarray(problem.horizon**-2.0 if self.alpha is None else self.alpha, float),
            rounds=jnp.int32(0),
            axes=jnp.eye(given.dim),
            lengths=zeros,
            centre=zeros,
        )

    def update(
        self, state: LeastSquaresState, observation: Observation, key: Array | None = None
    ) -> LeastSquaresState:
        """Add one observation, and fit again."""
        factor, _ = state.factor.absorb(observation.features, observation.reward)
        left, lengths, axes = jnp.linalg.svd(factor.root)
        # Directions that only rounding has explored say nothing about the fit.
        noise = 2 * float(jnp.finfo(lengths.dtype).eps) * math.sqrt(len(lengths)) * lengths[0]
        seen = lengths > jnp.maximum(noise, 2 * _first_pivot(state.function_class))
        centre = _fit_in_ball(
            jnp.where(seen, lengths / lengths[0], 1),
            jnp.where(seen, matmul(factor.target, left) / lengths[0], 0),
            state.function_class.norm_bound,
        )
        return state._replace(
            factor=factor, rounds=state.rounds + 1, axes=axes, lengths=lengths, centre=centre
        )

    def estimate(self, state: LeastSquaresState) -> Array:
        """θ̂, [d]."""
        return matmul(state.centre, state.axes)

    def squared_radius(self, state: LeastSquaresState) -> Array:
        """β_t for the coming round."""
        if self.beta is not None:
            return jnp.asarray(self.beta, float)
        t = (state.rounds + 1).astype(float)
        return squared_radius(state.function_class, state.noise_sd, t, self.delta, state.alpha)

    def bounds(self, state: LeastSquaresState, offer: Offer) -> tuple[Array, Array]:
        """The inf and the sup of each offered action's mean over the set."""
        bound = state.function_class.norm_bound
        curvature = (state.lengths * bound) ** 2 / self.squared_radius(state)
        directions = matmul(state.axes, offer.features.T)
        lower = -_support(-directions, curvature, state.centre / bound)
        return bound * lower, bound * _support(directions, curvature, state.centre / bound)

    def contains(self, state: LeastSquaresState, theta: Array) -> Array:
        """Whether θ is in the set. The ball is taken a few roundings wider."""
        distance = jnp.sum((state.lengths * (matmul(state.axes, theta) - state.centre)) ** 2)
        bound = state.function_class.norm_bound * (1 + 4 * float(jnp.finfo(distance.dtype).eps))
        return (distance <= self.squared_radius(state)) & (jnp.linalg.norm(theta) <= bound)

    def diagnostics(self, state: LeastSquaresState) -> dict[str, Array]:
        """Rounding moves the ellipsoid by about ε·S·√λ_max(Φ), against its radius √β_t."""
        shift = state.lengths[0] * state.function_class.norm_bound
        share = float(jnp.finfo(shift.dtype).eps) * shift / jnp.sqrt(self.squared_radius(state))
        return {"rounding_error": 2 * share / VARIANCE_TOLERANCE}


def _first_pivot(function_class: classes.Linear) -> Array:
    """Rotations need a positive diagonal. This one is below the rounding of one observation."""
    bound = function_class.feature_bound
    return jnp.maximum(float(jnp.finfo(bound.dtype).eps) * bound, 1e-18)


def _fit_in_ball(lengths: Array, targets: Array, bound: Array) -> Array:
    """argmin Σ (length_i θ_i − target_i)² over ‖θ‖ ≤ bound.

    It is a ridge fit whose ridge μ ≥ 0 makes it fit the ball. 1/‖θ(μ)‖ is concave, so Newton's
    method on it climbs from 0 to the root without overshooting (Moré and Sorensen 1983).
    """

    def fit(ridge: Array) -> Array:
        return lengths * targets / (lengths**2 + ridge)

    def newton(_: int, ridge: Array) -> Array:
        theta = fit(ridge)
        norm = jnp.maximum(jnp.linalg.norm(theta), bound)
        slope = jnp.sum((theta / norm) ** 2 / (lengths**2 + ridge))
        return jnp.where(norm > bound, ridge + (norm / bound - 1) / slope, ridge)

    theta = fit(jax.lax.fori_loop(0, 24, newton, jnp.zeros((), lengths.dtype)))
    return theta * (bound / jnp.maximum(jnp.linalg.norm(theta), bound))


def _support(directions: Array, curvature: Array, centre: Array) -> Array:
    """max xᵀθ over ‖θ‖ ≤ 1 and Σ curvature_i (θ_i − centre_i)² ≤ 1, for each column x: [d, n].

    Mixing the constraints with weights w and 1 − w gives one ellipsoid that holds both, whose
    maximum has a closed form. By duality the least of those maxima is the answer. Bisection moves
    weight to whichever constraint the maximiser breaks more, and every w gives an upper bound.
    """
    a, h = curvature[:, None], centre[:, None]

    def relax(logit: Array) -> tuple[Array, Array]:
        w, rest = jax.nn.sigmoid(logit)[None], jax.nn.sigmoid(-logit)[None]
        inverse = 1 / (w * a + rest)
        pull = w * a * inverse
        room = jnp.maximum(1 - jnp.sum(rest * pull * h**2, axis=0), 0)
        spread = jnp.sum(directions**2 * inverse, axis=0)
        step = jnp.sqrt(room / jnp.where(spread > 0, spread, 1))[None] * directions * inverse
        theta = pull * h + step
        offset = step - rest * inverse * h  # θ − centre, without cancellation
        return jnp.sum(directions * theta, axis=0), jnp.sum(a * offset**2 - theta**2, axis=0)

    def bisect(_: int, carry: tuple) -> tuple:
        logit, stride, least = carry
        value, imbalance = relax(logit)
        return logit + stride * jnp.sign(imbalance), stride / 2, jnp.minimum(least, value)

    zeros = jnp.zeros(directions.shape[1], directions.dtype)
    start = (zeros, jnp.asarray(LOGIT_REACH / 2, zeros.dtype), zeros + jnp.inf)
    return jax.lax.fori_loop(0, 18 if zeros.dtype == jnp.float32 else 32, bisect, start)[2]
