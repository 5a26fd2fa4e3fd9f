// The actions of a linear model or a GLM.
//
// Drawn features stay in shared memory, where a member's own rows fall in banks of its own. A table
// serves every instance, so the cache holds it. A mean is computed again whenever it is needed,
// which leaves room for more instances.

constexpr int PACK = DIM % 4 == 0 && sizeof(Real) == 4 ? 4 : DIM % 2 == 0 ? 2 : 1;

struct alignas(PACK * sizeof(Real)) Pack {
    Real entries[PACK];
};

__shared__ Pack drawn_features[DRAWN ? SLOTS<ACTIONS> : 1][DIM / PACK][WARP];

struct Pool {
    const Job& job;
    Vector theta;

    INLINE Pool(const Job& job, Key key) : job(job) {
        if (job.theta) {
            theta = vector([&](int j) { return job.theta[j]; });
        } else {
            Factor prior;
            prior.start(job.truth_rows);
            theta = sample<TRUTH_CUT>(prior, job.truth_bound, fold(key, 0));
        }
        if constexpr (DRAWN && !FRESH) draw(key);
    }

    INLINE static Pack& pack(Word action, Word j) {
        return drawn_features[action / TEAM][j / PACK][team() * TEAM + action % TEAM];
    }

    INLINE void draw(Key key) {
        const auto put = [](Word n, Word word) {
            const Real feature = (2 * uniform(word) - 1) * FEATURE_REACH;
            if (n < ACTIONS * DIM) pack(n / DIM, n % DIM).entries[n % DIM % PACK] = feature;
        };
        __syncwarp();
        for (Word n = 2 * member(); n < ACTIONS * DIM; n += 2 * TEAM) {
            const Pair pair = words(key, n / 2);
            put(n, pair.first), put(n + 1, pair.second);
        }
        __syncwarp();
    }

    INLINE void renew(Key key) {
        if constexpr (FRESH) draw(key);
    }

    INLINE Vector features(Word action) const {
        const Pack* table = reinterpret_cast<const Pack*>(job.features);
        Vector x;
#pragma unroll
        for (int j = 0; j < DIM; j += PACK) {
            const Pack part = DRAWN ? pack(action, j) : table[(action * DIM + j) / PACK];
#pragma unroll
            for (int i = 0; i < PACK; ++i) x[j + i] = part.entries[i];
        }
        return x;
    }

    INLINE Real mean(Word action, const Vector& x) const {
        if (!DRAWN && job.means) return job.means[action];
        return LOGISTIC ? logistic(dot(x, theta)).one : dot(x, theta);
    }
};
