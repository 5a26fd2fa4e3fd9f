// UCB on the sets of `eluderjax.inference.ellipsoids`.
//
// Where all actions are offered in every round it follows `eluderjax.inference.tracking`, and each
// lane tracks its own rows.

struct Tracked {
    Real mean, floor, margin;
};

struct Memory {
    Tracked tracked[STATIC_OFFER ? SLOTS<ACTIONS> : 1][STATIC_OFFER ? WARP : 1];
};
__shared__ Memory memory;

struct Rule {
    Factor factor;
    Real log_det, offset;

    INLINE static Tracked& tracked(Word row) { return memory.tracked[row / TEAM][lane()]; }

    INLINE void start(const World& world, Key) {
        const Job& job = world.job;
        const bool revealed = job.bound != job.bound;
        offset = job.per_norm * (revealed ? sqrt(dot(world.theta, world.theta)) : job.bound);
        factor.start(job.rows), log_det = 0;
        if constexpr (STATIC_OFFER) refresh(world, true);
    }

    INLINE Real radius(const Job& job, int t) const {
        const Real square = job.per_log_det * log_det + job.per_log_round * log(Real(t));
        return sqrt(larger(square + job.constant, 0)) + offset;
    }

    INLINE int choose(const World& world, Key instance, int t) {
        const Key key = stream(instance, t, ACT);
        const Real reach = radius(world.job, t);
        if constexpr (STATIC_OFFER) {
            return argmax<OFFERED, UNROLLED>(key, [&](Word row) {
                return fma(reach, sqrt(tracked(row).floor + tracked(row).margin), tracked(row).mean);
            });
        } else {
            const Vector centre = factor.mean();
            return argmax<OFFERED>(key, [&](Word row) {
                const Vector x = world.features(world.id(row));
                return fma(reach, sqrt(factor.variance(x)), dot(x, centre));
            });
        }
    }

    INLINE Real width(const World& world, const Observation& seen, int t) const {
        return 2 * radius(world.job, t) * sqrt(factor.predict(seen.features).variance);
    }

    INLINE void learn(const World& world, const Observation& seen, Key, int t) {
        const Real scale = world.job.precision;
        const Change change = factor.absorb(scaled(seen.features, scale), seen.reward * scale);
        const bool due = t % REFRESH_ROUNDS == 0;
        log_det = due ? factor.log_det(world.job.rows) : log_det + log(change.growth);
        if constexpr (STATIC_OFFER) {
            const bool stale = due || downdate(world, change);
            if (anywhere(stale)) refresh(world, stale);
        }
    }

    // Returns whether a variance fell below its floor.
    INLINE bool downdate(const World& world, const Change& change) {
        const Vector gain = factor.solve(change.u);
        bool fallen = false;
        for_rows<ACTIONS, UNROLLED>([&](Word row, bool) {
            const Real overlap = dot(world.features(row), gain);
            Tracked& known = tracked(row);
            known.mean = fma(change.surprise, overlap, known.mean);
            known.margin = fma(-overlap, overlap, known.margin);
            fallen |= known.margin < 0;
        });
        return votes(fallen);
    }

    INLINE void refresh(const World& world, bool wanted) {
        const Vector centre = factor.mean();
        for_rows<ACTIONS>([&](Word row, bool) {
            const Vector x = world.features(row);
            const Real variance = factor.variance(x), floor = REFRESH_FALL * variance;
            if (wanted) tracked(row) = {dot(x, centre), floor, variance - floor};
        });
    }

    INLINE Real rounding_error(const World& world, int t) const {
        return factor.rounding_error() + 0 * radius(world.job, t + 1);  // NaN if that overflowed
    }

    INLINE Real incidents(const World&) { return 0; }
};
