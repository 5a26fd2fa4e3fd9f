// UCB on the `LeastSquares` set of a finite class.
//
// While the fit stays, the set only shrinks. So an upper bound is sought again only when the
// function that attained it leaves.

struct Extreme {
    Real value;
    Word holder;
};

struct Memory {
    Misfits misfits;
    Real distances[FUNCTIONS];
    Extreme uppers[ACTIONS];
};
__shared__ Memory memory;

struct Rule {
    Real least;
    Word fit;

    INLINE void start(const World& world, Key key) {
        memory.misfits.start(nullptr);
        least = 0, fit = any_row(fold(stream(key, 0, INIT), 0), FUNCTIONS);
        measure(world);
        tighten(world, true);
    }

    INLINE int choose(const World& world, Key key, int t) {
        const auto score = [&](Word row) { return memory.uppers[world.id(row)].value + 0 * least; };
        return argmax<OFFERED, UNROLLED>(stream(key, t, ACT), score);
    }

    // Adds so many plays of one action to the distances.
    INLINE void separate(const World& world, Word action, Real plays) const {
        const Real own = entry(world, fit, action);
        for_functions([&](Word f) {
            const Real gap = entry(world, f, action) - own;
            memory.distances[f] = fma(plays * gap, gap, memory.distances[f]);
        });
    }

    INLINE void measure(const World& world) const {
        for_functions([&](Word f) { memory.distances[f] = 0; });
        memory.misfits.for_played([&](Word action, Real plays, Real) { separate(world, action, plays); });
    }

    // The largest sign · f(action) in the set, which always holds the fit.
    INLINE Extreme extreme(const World& world, Word action, Real sign) const {
        Extreme own = {-infinite(), fit};
        for_functions([&](Word f) {
            const Real value = sign * entry(world, f, action);
            if (memory.distances[f] <= world.job.beta && value > own.value) own = {value, f};
        });
        const Real top = highest(own.value);
        return {top, from(own.holder, __ffs(votes(own.value == top)) - 1)};
    }

    INLINE void tighten(const World& world, bool afresh) const {
        __syncwarp();
#pragma unroll 1
        for (Word base = 0; base < ACTIONS; base += WARP) {
            const Word own = base + lane();
            const bool stale = own < ACTIONS &&
                               (afresh || memory.distances[memory.uppers[own].holder] > world.job.beta);
            for (Word left = votes(stale); left; left &= left - 1) {
                const Word action = base + __ffs(left) - 1;
                const Extreme upper = extreme(world, action, 1);
                if (action == own) memory.uppers[own] = upper;
            }
        }
        __syncwarp();
    }

    INLINE Real width(const World& world, const Observation& seen, int) const {
        return memory.uppers[seen.action].value + extreme(world, seen.action, -1).value;
    }

    INLINE void learn(const World& world, const Observation& seen, Key key, int t) {
        Misfits& misfits = memory.misfits;
        const bool due = t % RECOUNT_ROUNDS == 0;
        misfits.count(seen);
        least = misfits.charge(world, seen.action, 1, seen.reward, least);
        if (due) least = misfits.recount(world, least);
        const bool beaten = peek(misfits.values[fit]) > least;
        const auto lead = [&](Word f) { return least - misfits.values[f]; };
        if (beaten) fit = break_tie<FUNCTIONS>(fold(stream(key, 0, INIT), t), lead, 0);
        if (beaten || due) measure(world);
        else separate(world, seen.action, 1);
        tighten(world, beaten || due);
    }

    INLINE Real rounding_error(const World&, int) const { return 0; }
    INLINE Real incidents(const World& world) { return memory.misfits.ruled_out(world, least); }
};
