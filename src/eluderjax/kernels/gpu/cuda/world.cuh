// An environment: the offers that it makes from its pool of actions, and the noise.

constexpr bool SUBSET = OFFERED < ACTIONS, STATIC_OFFER = !SUBSET && !FRESH;
// A short pass over the offer is written out, so that its loads run ahead of its sums.
constexpr int UNROLLED = SLOTS<OFFERED> * DIM <= 320 ? SLOTS<OFFERED> : 2;

__shared__ Word offered_ids[SUBSET ? OFFERED : 1][TEAMS];
__shared__ Word taken[SUBSET ? (ACTIONS + 31) / 32 : 1][TEAMS];  // a bit for each action

struct Observation {
    Word action;
    Vector features;
    Real reward;
};

struct World : Pool {
    Real best, uniform_gap;  // the offer's best mean, and the regret that uniform play expects

    INLINE World(const Job& job, Key key) : Pool(job, key) {
        if constexpr (STATIC_OFFER) take_stock();
    }

    INLINE Word id(Word row) const { return SUBSET ? offered_ids[row][team()] : row; }
    INLINE Real regret(Real mean) const { return mean >= best ? 0 : best - mean; }

    INLINE void offer(Key key) {
        if constexpr (STATIC_OFFER) return;
        renew(key);
        if constexpr (SUBSET) draw_subset(key);
        take_stock();
    }

    INLINE Real noise(Key key) const {
        const Pair pair = words(key);
        if (job.noise == GAUSSIAN) return job.noise_sd * normals(pair).first;
        if (job.noise == BERNOULLI) return uniform(pair.first);
        return job.noise_sd * (Real(1.7320508075688772) * (2 * uniform(pair.first) - 1));
    }

    INLINE Real pay(Real mean, Real noise) const {
        if (job.noise != BERNOULLI) return mean + noise;
        return mean >= 0 && mean <= 1 ? Real(noise < mean) : not_a_number();
    }

    INLINE void take_stock() {
        const auto mean_of = [&](Word row) { return mean(id(row), features(id(row))); };
        Real top = -infinite(), gaps = 0;
        for_rows<OFFERED>([&](Word row, bool) { top = larger(mean_of(row), top); });
        best = reduce(top, [](Real a, Real b) { return larger(a, b); });
        for_rows<OFFERED>([&](Word row, bool own) { gaps += own ? regret(mean_of(row)) : 0; });
        uniform_gap = sum(gaps) / OFFERED;
    }

    // Floyd's algorithm. The members draw the picks, and one of them replaces those that are taken.
    INLINE static void draw_subset(Key key) {
        constexpr Word FIRST = ACTIONS - OFFERED;
        __syncwarp();
        for (Word i = member(); 32 * i < ACTIONS; i += TEAM) taken[i][team()] = 0;
        for (Word row = 2 * member(); row < OFFERED; row += 2 * TEAM) {
            const Pair pair = words(key, row / 2);
            offered_ids[row][team()] = below(pair.first, FIRST + row + 1);
            if (row + 1 < OFFERED) offered_ids[row + 1][team()] = below(pair.second, FIRST + row + 2);
        }
        __syncwarp();
        for (Word row = 0; member() == 0 && row < OFFERED; ++row) {
            Word& pick = offered_ids[row][team()];
            if (taken[pick / 32][team()] >> pick % 32 & 1) pick = FIRST + row;
            taken[pick / 32][team()] |= 1u << pick % 32;
        }
        __syncwarp();
    }
};
