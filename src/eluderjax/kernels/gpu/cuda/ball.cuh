// `eluderjax.classes.ball`: draws from a Gaussian, whole or cut to a ball.

INLINE Vector propose(const Factor& factor, Key key) { return factor.solve(normal_vector(key), 1); }

// Takes one Newton step on the tilt, and returns it.
INLINE Real narrow(Factor& tilted, Real limit) {
    const Vector mean = tilted.mean();
    Real moment = dot(mean, mean), slope = 2 * tilted.predict(mean).variance;
#pragma unroll 1
    for (int j = 0; j < DIM; ++j) {
        const Prediction along = tilted.predict(axis(j));
        const Vector covariances = tilted.solve(along.whitened);
        moment += along.variance;
        slope += dot(covariances, covariances);
    }
    const Real step = larger(2 * moment * (sqrt(moment / limit) - 1) / slope, 0);
#pragma unroll 1
    for (int j = 0; j < DIM; ++j) tilted.absorb(scaled(axis(j), sqrt(step)), 0);
    return step;
}

// A team keeps the first proposal that it accepts.
INLINE Vector sample_cut(Factor tilted, Real norm_bound, Key key) {
    const Real limit = norm_bound * norm_bound;
    Vector theta = {};
    Real tilt = 0;
    Word tries = 0;
    bool waiting = true;
#pragma unroll 1
    for (int stage = 1; stage <= STAGES; ++stage) {
        if (stage > 1) tilt += narrow(tilted, limit);
#pragma unroll 1
        for (int left = TRIES_PER_STAGE * stage; left > 0; --left) {
            const Key try_key = fold(key, tries++);
            const Vector proposal = propose(tilted, try_key);
            const Real room = limit - dot(proposal, proposal);
            const Real patience = -2 * log(uniform(words(fold(try_key, 0)).first));
            if (waiting) theta = proposal;
            waiting &= !(room >= 0 && tilt * room <= patience);
            if (!anywhere(waiting)) return theta;
        }
    }
    return scaled(theta, waiting ? sqrt(limit / dot(theta, theta)) : 1);
}

template <bool CUT> INLINE Vector sample(const Factor& factor, Real norm_bound, Key key) {
    if constexpr (CUT) return sample_cut(factor, norm_bound, key);
    else return propose(factor, key);
}
