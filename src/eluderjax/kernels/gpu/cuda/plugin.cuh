// `Thompson`, `Greedy` and `EpsilonGreedy` on a Gaussian belief: play the best action for one θ.

struct Memory {};
__shared__ Memory memory;

struct Rule {
    Factor factor;
    int unconverged;

    INLINE void start(const World& world, Key) { factor.start(world.job.rows), unconverged = 0; }

    INLINE int choose(const World& world, Key instance, int t) {
        const Key key = stream(instance, t, ACT);
        const Vector theta = SAMPLES ? sample<CUT>(factor, world.job.bound, key) : factor.mean();
        const auto score = [&](Word row) { return dot(world.features(world.id(row)), theta); };
        const int best = argmax<OFFERED, UNROLLED>(key, score);
        const Real epsilon = SAMPLES ? 0 : world.job.epsilon;
        return epsilon > 0 && uniform(words(key).first) < epsilon ? any_row(key, OFFERED) : best;
    }

    INLINE Real width(const World&, const Observation&, int) const { return 0; }

    INLINE void learn(const World& world, const Observation& seen, Key, int) {
        const Real scale = world.job.precision;
        if constexpr (COUNTING) unconverged += !absorb_at_mode(factor, seen.features, seen.reward);
        else factor.absorb(scaled(seen.features, scale), seen.reward * scale);
    }

    INLINE Real rounding_error(const World&, int) const { return factor.rounding_error(); }
    INLINE Real incidents(const World&) { return unconverged; }
};
