// The logistic link, and `eluderjax.inference.newton.absorb_at_mode` for it.

struct Chances {
    Real one, zero;
};

INLINE Chances logistic(Real eta) {
    const Real small = exp(-fabs(eta)), likely = 1 / (1 + small), unlikely = small * likely;
    return eta > 0 ? Chances{likely, unlikely} : Chances{unlikely, likely};
}

// Returns whether the mode was found. A team stays at the point where it converged.
INLINE bool absorb_at_mode(Factor& factor, const Vector& x, Real y) {
    const Prediction prior = factor.predict(x);
    Real eta = prior.mean, low = -infinite(), high = infinite(), last = infinite();
    Real slope, curvature;
    bool done;
#pragma unroll 1
    for (int count = 1;; ++count) {
        const Chances chances = logistic(eta);
        slope = (1 - y) * chances.one - y * chances.zero, curvature = chances.one * chances.zero;
        const Real residual = fma(prior.variance, slope, eta - prior.mean);
        const Real steepness = fma(prior.variance, curvature, Real(1));
        Real step = -residual / steepness;
        done = step * step * steepness <= NEWTON_TOLERANCE * NEWTON_TOLERANCE * prior.variance;
        done = steepness < infinite() && (done || fabs(step) <= 4 * EPSILON * fabs(eta));
        if (count == SCALAR_STEPS || !anywhere(!done)) break;
        const bool above = residual != residual ? eta > prior.mean : residual > 0;
        low = above ? low : eta, high = above ? eta : high;
        const bool sound = eta + step > low && eta + step < high && 2 * fabs(step) <= last;
        if (!sound && high - low != infinite()) step = (low + high) * Real(0.5) - eta;
        eta = done ? eta : eta + step, last = fabs(step);
    }
    const Real root = sqrt(larger(curvature, LEAST_CURVATURE));
    factor.absorb(scaled(x, root), root * eta - slope / root);
    return done;
}
