// The stream and the transforms of `eluderjax.random`.

struct Pair {
    Word first, second;
};
using Key = Pair;

INLINE Key stream(Key instance, int t, Word purpose) {
    return {instance.first, instance.second + Word(t) * STREAMS + purpose};
}

INLINE Pair encrypt(Key key, Word counter, Word use) {
    constexpr int rotations[] = {ROTATIONS};
    const Word schedule[] = {key.first, key.second, key.first ^ key.second ^ KEY_PARITY};
    Word a = counter + key.first, b = use + key.second;
#pragma unroll
    for (int group = 1; group <= 5; ++group) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int rotation = rotations[(group - 1) % 2 * 4 + i];
            a += b;
            b = (b << rotation | b >> (32 - rotation)) ^ a;
        }
        a += schedule[group % 3];
        b += schedule[(group + 1) % 3] + group;
    }
    return {a, b};
}

INLINE Key fold(Key key, Word number) { return encrypt(key, number, FOLD); }
INLINE Pair words(Key key, Word pair = 0) { return encrypt(key, pair, DRAW); }
INLINE Word below(Word word, Word count) { return __umulhi(word, count); }
INLINE Real uniform(Word word) { return (Real(int(word >> 9)) + Real(0.5)) * Real(0x1p-23); }

// sin(2π · word / 2³²)
INLINE Real sine(Word word) {
    constexpr Real series[] = {SINE_SERIES};
    constexpr int terms = sizeof(series) / sizeof(Real);
    const Real half_turns = Real(int(word)) * Real(0x1p-31);
    const Real folded =
        fabs(half_turns) > Real(0.5) ? copysign(Real(1), half_turns) - half_turns : half_turns;
    Real total = series[terms - 1];
#pragma unroll
    for (int n = terms - 2; n >= 0; --n) total = fma(total, folded * folded, series[n]);
    return folded * total;
}

struct Normals {
    Real first, second;
};

INLINE Normals normals(Pair pair) {
    const Real radius = sqrt(-2 * log((Real(int(pair.first >> 1)) + Real(0.5)) * Real(0x1p-31)));
    return {radius * sine(pair.second), radius * sine(pair.second + (1u << 30))};
}

// The members share the work, and each gets all DIM.
INLINE Vector normal_vector(Key key) {
    Vector result;
#pragma unroll
    for (int base = 0; base < DIM; base += 2 * TEAM) {
        const Normals own = normals(words(key, base / 2 + member()));
#pragma unroll
        for (int j = base; j < base + 2 * TEAM; ++j)
            if (j < DIM) result[j] = from(j % 2 ? own.second : own.first, (j - base) / 2);
    }
    return result;
}

// A draw that a whole team needs in each round. Each member makes that of another round.
template <class Value> struct Ahead {
    Value own;

    template <class Draw> INLINE Value of_round(int t, Draw draw) {
        const Word turn = Word(t - 1) % TEAM;
        if (turn == 0) own = draw(t + member());
        return from(own, turn);
    }
};
