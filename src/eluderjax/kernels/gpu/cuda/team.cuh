// A block is one warp, and a team of TEAM of its lanes plays one instance.
//
// Every warp operation names all 32 lanes, so they must all reach it. A branch that holds one is
// taken if any team needs it, and the other teams keep their old values. So no instance's result
// depends on its neighbours.

#define INLINE __device__ __forceinline__

constexpr int TEAMS = WARP / TEAM;
constexpr Word EVERY_LANE = 0xffffffffu;

INLINE Word lane() { return threadIdx.x % WARP; }
INLINE Word team() { return lane() / TEAM; }
INLINE Word member() { return lane() % TEAM; }

INLINE Real infinite() { return __int_as_float(0x7f800000); }
INLINE Real not_a_number() { return __int_as_float(0x7fc00000); }

// Unlike `fmax`, it keeps a NaN.
INLINE Real larger(Real a, Real b) { return a > b || a != a ? a : b; }

// The value that one of each WIDTH neighbouring lanes holds.
template <int WIDTH = TEAM, class Value> INLINE Value from(Value value, Word source) {
    if constexpr (WIDTH == 1) return value;
    else return __shfl_sync(EVERY_LANE, value, source, WIDTH);
}

// `combine` must commute, so that every lane gets the same bits.
template <int WIDTH = TEAM, class Value, class Combine>
INLINE Value reduce(Value value, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < WIDTH; distance *= 2)
        value = combine(value, __shfl_xor_sync(EVERY_LANE, value, distance));
    return value;
}

template <int WIDTH = TEAM> INLINE Real sum(Real value) {
    return reduce<WIDTH>(value, [](Real a, Real b) { return a + b; });
}

// It passes over a NaN.
INLINE Real highest(Real value) {
    return reduce(value, [](Real a, Real b) { return fmax(a, b); });
}

// A bit for each member of the team.
INLINE Word votes(bool yes) {
    return __ballot_sync(EVERY_LANE, yes) >> (lane() - member()) & EVERY_LANE >> (WARP - TEAM);
}

INLINE bool anywhere(bool yes) { return __any_sync(EVERY_LANE, yes); }

// A compensated sum, whose exact value is total − excess.
struct Sum {
    Real total, excess;

    INLINE void add(Real increment) { add_corrected(increment - excess); }

    INLINE void add_corrected(Real corrected) {
        const Real result = total + corrected;
        excess = (result - total) - corrected;
        total = result;
    }
};

// Only unrolled loops may index it, or it leaves the registers.
struct Vector {
    Real entries[DIM];

    INLINE Real& operator[](int j) { return entries[j]; }
    INLINE Real operator[](int j) const { return entries[j]; }
};

template <class Entry> INLINE Vector vector(Entry entry) {
    Vector result;
#pragma unroll
    for (int j = 0; j < DIM; ++j) result[j] = entry(j);
    return result;
}

INLINE Vector scaled(const Vector& x, Real factor) {
    return vector([&](int j) { return x[j] * factor; });
}

INLINE Vector axis(int i) {
    return vector([&](int j) { return Real(i == j); });
}

INLINE Real dot(const Vector& a, const Vector& b) {
    Real total = a[0] * b[0];
#pragma unroll
    for (int j = 1; j < DIM; ++j) total = fma(a[j], b[j], total);
    return total;
}
