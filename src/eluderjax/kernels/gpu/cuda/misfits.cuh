// `eluderjax.inference.finite.Misfits`, in shared memory. Lane n has the functions n, n + 32 and so
// on, and reads another lane's only between two `__syncwarp`s.

template <class Visit> INLINE void for_functions(Visit visit) {
#pragma unroll 8
    for (Word base = 0; base < FUNCTIONS; base += WARP)
        if (FUNCTIONS % WARP == 0 || base + lane() < FUNCTIONS) visit(base + lane());
}

template <class Value> INLINE Value peek(const Value& others) {
    __syncwarp();
    const Value value = others;
    __syncwarp();
    return value;
}

// A value of the agent's class.
INLINE Real entry(const World& world, Word f, Word action) {
    return OWN_CLASS ? world.job.columns[action * FUNCTIONS + f] : world.entry(f, action);
}

// `eluderjax.classes.divergences.poisson`
INLINE Real divergence(Real observed, Real mean, Real gap) {
    constexpr Real series[] = {ATANH_SERIES};
    constexpr int terms = sizeof(series) / sizeof(Real);
    const Real seen = observed > 0 ? observed : 1, s = gap / (2 * seen + gap);
    if (!(fabs(gap) < CLOSE * observed))
        return gap - observed * (larger(log(mean), LOG_ZERO) - log(seen));
    Real total = series[terms - 1];
#pragma unroll
    for (int n = terms - 2; n >= 0; --n) total = fma(total, s * s, series[n]);
    return s * (gap - observed * s * s * total);
}

INLINE Real deviance(Real observed, Real mean) {
    const Real gap = mean - observed;
    if constexpr (!COUNTING) return gap * gap;
    return 2 * (divergence(observed, mean, gap) + divergence(1 - observed, 1 - mean, -gap));
}

struct Count {
    Sum mean;
    int plays;
};

struct Misfits {
    Real values[FUNCTIONS];
    Count counts[ACTIONS];

    INLINE void start(const Real* log_prior) {
        for_functions([&](Word f) {
            values[f] = log_prior && log_prior[f] == -infinite() ? infinite() : 0;
        });
        for (Word k = lane(); k < ACTIONS; k += WARP) counts[k] = {};
        __syncwarp();
    }

    INLINE void count(const Observation& seen) {
        if (lane() != 0) return;
        Count& own = counts[seen.action];
        own.mean.add((seen.reward - own.mean.total + own.mean.excess) / Real(++own.plays));
    }

    // Calls visit(action, plays, mean reward) for each action that has been played.
    template <class Visit> INLINE void for_played(Visit visit) const {
        __syncwarp();
#pragma unroll 1
        for (Word k = 0; k < ACTIONS; ++k)
            if (counts[k].plays) visit(k, Real(counts[k].plays), counts[k].mean.total);
        __syncwarp();
    }

    // Sets each value to next(f). Returns the least, or NaN if one is NaN.
    template <class Next> INLINE Real set(Next next) {
        Real least = infinite();
        bool broken = false;
        for_functions([&](Word f) {
            const Real value = values[f] = next(f);
            least = fmin(least, value), broken |= value != value;
        });
        least = -highest(-least);
        return anywhere(broken) ? not_a_number() : least;
    }

    // Adds so many plays of one action, with this mean reward. Returns the new least value.
    INLINE Real charge(const World& world, Word action, Real plays, Real mean, Real least) {
        return set([&](Word f) {
            return fma(plays, deviance(mean, entry(world, f, action)), values[f] - least);
        });
    }

    // The first of the best functions.
    INLINE Word best(Real least) const {
        Word first = FUNCTIONS - 1;
        for_functions([&](Word f) { first = values[f] == least && f < first ? f : first; });
        return reduce(first, [](Word a, Word b) { return a < b ? a : b; });
    }

    // Makes the values afresh from the counts, relative to the best. Returns the new least value.
    INLINE Real recount(const World& world, Real least) {
        const Word leader = best(least);
        for_functions([&](Word f) { values[f] = values[f] == infinite() ? infinite() : 0; });
        for_played([&](Word action, Real plays, Real mean) {
            const Real own = deviance(mean, entry(world, leader, action));
            least = set([&](Word f) {
                return fma(plays, deviance(mean, entry(world, f, action)) - own, values[f]);
            });
        });
        return least;
    }

    // Whether the data are impossible even under the best function.
    INLINE bool ruled_out(const World& world, Real least) const {
        const Word leader = best(least);
        bool impossible = false;
        for_played([&](Word action, Real, Real observed) {
            const Real mean = entry(world, leader, action);
            const bool certain = COUNTING ? mean == 0 || mean == 1 : world.job.noiseless;
            impossible |= certain && observed != mean;
        });
        return impossible;
    }
};
