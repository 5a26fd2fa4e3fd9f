// The actions of a finite class. A table that is drawn for each instance is never stored: an entry
// is drawn again whenever it is needed.

struct Pool {
    const Job& job;
    const Key key;
    Word truth;

    INLINE Pool(const Job& job, Key key) : job(job), key(key) {
        const Pair levels = words(fold(key, 0));
        const auto weight = [&](Word f) { return exp(job.truth_logs[f]); };
        if (job.truth_row >= 0) truth = job.truth_row;
        else if (job.truth_logs) truth = categorical<TRUTHS>(weight, levels).index();
        else truth = below(levels.first, TRUTHS);
    }

    INLINE Real entry(Word f, Word action) const {
        if constexpr (!DRAWN) return job.truth_columns[action * TRUTHS + f];
        const Word n = f * ACTIONS + action;
        const Pair pair = words(key, n / 2);
        const Real value = uniform(n % 2 ? pair.second : pair.first);
        return job.bits ? Real(value > Real(0.5)) : value;
    }

    INLINE void renew(Key) {}

    INLINE Vector features(Word action) const { return {{Real(action)}}; }

    INLINE Real mean(Word action, const Vector&) const {
        return job.means ? job.means[action] : entry(truth, action);
    }
};
