// `eluderjax.factor.Factor`, in registers.
//
// The columns of [R | z] are dealt out among SPREAD lanes. Where one lane has room for them all,
// SPREAD is 1: every member keeps a copy, which costs less than passing values around. Unless a
// method says otherwise, all members give it the same arguments and get the same result.

constexpr int COLUMNS = DIM / SPREAD + 1;  // of one lane

// Where a lane keeps row i of its c-th column. Row i starts at c = i / SPREAD.
INLINE constexpr int packed(int i, int c) {
    const int q = i / SPREAD;
    return i * COLUMNS - q * (q - 1) / 2 * SPREAD - q * (i % SPREAD) + c - q;
}

INLINE int place() { return lane() % SPREAD; }

// With g = R⁻¹u for the new R, the covariance fell by ggᵀ and the mean rose by surprise · g.
struct Change {
    Vector u;
    Real surprise;
    Real growth;  // of det V
};

struct Prediction {
    Vector whitened;  // R⁻ᵀx
    Real mean, variance;
};

struct Factor {
    Sum entries[packed(DIM - 1, COLUMNS)];
    Real inverses[COLUMNS];  // of the diagonal entries in this lane's columns

    INLINE Real entry(int i, int c) const { return entries[packed(i, c)].total; }
    INLINE Real inverse(int i) const { return from<SPREAD>(inverses[i / SPREAD], i % SPREAD); }

    INLINE void start(const Real* rows) {
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
            const int j = c * SPREAD + place();
            inverses[c] = j < DIM ? 1 / rows[j * (DIM + 2)] : 0;
#pragma unroll
            for (int i = 0; i < DIM; ++i)
                if (c >= i / SPREAD)
                    entries[packed(i, c)] = {i <= j && j <= DIM ? rows[i * (DIM + 1) + j] : 0, 0};
        }
    }

    // This lane's columns of [x | y].
    INLINE static void deal(const Vector& x, Real y, Real (&own)[COLUMNS]) {
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) own[c] = 0;
#pragma unroll
        for (int j = 0; j < DIM; ++j) own[j / SPREAD] = place() == j % SPREAD ? x[j] : own[j / SPREAD];
        own[DIM / SPREAD] = place() == DIM % SPREAD ? y : own[DIM / SPREAD];
    }

    // Add the observation y = xᵀθ + N(0, 1).
    INLINE Change absorb(const Vector& x, Real y) {
        Real rest[COLUMNS], before = 1, earlier = 1;  // 1 + Σ v², and one over its root
        Vector gains;
        deal(x, y, rest);
#pragma unroll
        for (int i = 0; i < DIM; ++i) {
            const int first = i / SPREAD;
            const Real v = from<SPREAD>(rest[first] * inverses[first], i % SPREAD);
            const Real after = fma(v, v, before), later = rsqrt(after), sine = v * later;
            const Real cosine = fma(after, Real(0), before * earlier * later);  // NaN on overflow
            const Real gain = sine * earlier, loss = sine * sine * (1 / (1 + cosine));
#pragma unroll
            for (int c = first; c < COLUMNS; ++c) {
                Sum& cell = entries[packed(i, c)];
                const Real step = fma(-loss, cell.total, fma(gain, rest[c], -cell.excess));
                rest[c] = fma(-v, cell.total, rest[c]);
                cell.add_corrected(c == first && place() < i % SPREAD ? 0 : step);
            }
            if (place() == i % SPREAD) inverses[first] = 1 / entry(i, first);
            gains[i] = gain, before = after, earlier = later;
        }
        const Real residual = from<SPREAD>(rest[DIM / SPREAD], DIM % SPREAD);
        return {scaled(gains, before * earlier), residual * earlier, before};
    }

    // R⁻¹(y + share · z)
    INLINE Vector solve(const Vector& y, Real share = 0) const {
        Real own[COLUMNS];
        Vector solved;
        deal(Vector{}, -share, own);
#pragma unroll
        for (int i = DIM - 1; i >= 0; --i) {
            Real rest = place() == 0 ? y[i] : 0;
#pragma unroll
            for (int c = COLUMNS - 1; c >= (i + 1) / SPREAD; --c)
                rest = fma(-entry(i, c), own[c], rest);
            solved[i] = sum<SPREAD>(rest) * inverse(i);
            if (place() == i % SPREAD) own[i / SPREAD] = solved[i];
        }
        return solved;
    }

    INLINE Vector mean() const { return solve(Vector{}, 1); }

    INLINE Prediction predict(const Vector& x) const {
        Real rest[COLUMNS];
        Vector v;
        deal(x, 0, rest);
#pragma unroll
        for (int i = 0; i < DIM; ++i) {
            v[i] = from<SPREAD>(rest[i / SPREAD] * inverses[i / SPREAD], i % SPREAD);
#pragma unroll
            for (int c = i / SPREAD; c < COLUMNS; ++c) rest[c] = fma(-v[i], entry(i, c), rest[c]);
        }
        return {v, -from<SPREAD>(rest[DIM / SPREAD], DIM % SPREAD), dot(v, v)};
    }

    // xᵀV⁻¹x, where each member has an x of its own.
    INLINE Real variance(Vector x) const {
#pragma unroll
        for (int i = 0; i < DIM; ++i) {
            x[i] *= inverse(i);
#pragma unroll
            for (int j = i + 1; j < DIM; ++j)
                x[j] = fma(-x[i], from<SPREAD>(entry(i, j / SPREAD), j % SPREAD), x[j]);
        }
        return dot(x, x);
    }

    // ln(det V / det V₁), for the rows that it started from.
    INLINE Real log_det(const Real* rows) const {
        Real total = 0;
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
            const int j = c * SPREAD + place();
            if (j < DIM) total += log(inverses[c] * rows[j * (DIM + 2)]);
        }
        return -2 * sum<SPREAD>(total);
    }

    INLINE Real rounding_error() const {
        Real squares[COLUMNS] = {};
#pragma unroll
        for (int i = 0; i < DIM; ++i)
#pragma unroll
            for (int c = i / SPREAD; c < COLUMNS; ++c)
                squares[c] = fma(entry(i, c), entry(i, c), squares[c]);
        const Vector norms =
            vector([&](int j) { return sqrt(from<SPREAD>(squares[j / SPREAD], j % SPREAD)); });
        Real condition = 0, signal = 0;
#pragma unroll 1
        for (int j = 0; j < DIM; ++j) {
            const Prediction along = predict(axis(j));
            const Real norm = dot(norms, axis(j));
            condition = larger(norm * sqrt(along.variance), condition);
            signal += norm * fabs(along.mean);
        }
        return EPSILON * larger(2 * condition / VARIANCE_TOLERANCE, signal / MEAN_TOLERANCE);
    }
};
