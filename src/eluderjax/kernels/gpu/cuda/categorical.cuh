// `eluderjax.classes.variates.categorical`, for a team that is a whole warp.

static_assert(TEAM == WARP && BLOCK % WARP == 0, "a block's members fill whole warps");

struct Inverted {
    Word index;
    Real before, own, total;  // weights
};

// Weight i is weights[i / WARP] of lane i % WARP. It picks the first that reaches the level or, if
// rounding lets none, the last that has any weight.
template <int SIZE> INLINE Inverted invert(const Real (&weights)[SIZE], Real level) {
    Real cumulative[SIZE];
    Inverted found = {};
#pragma unroll
    for (int i = 0; i < SIZE; ++i) {
        Real running = weights[i];
#pragma unroll
        for (Word distance = 1; distance < WARP; distance *= 2) {
            const Real earlier = from(running, lane() - distance);
            running += lane() >= distance ? earlier : 0;
        }
        cumulative[i] = found.total + running;
        found.total = from(cumulative[i], WARP - 1);
    }
    bool reached = false;
#pragma unroll
    for (int i = 0; i < SIZE; ++i) {
        const Word possible = votes(weights[i] > 0);
        const Word enough = possible & votes(cumulative[i] >= level * found.total);
        if (possible && !reached) {
            const Word holder = enough ? __ffs(enough) - 1 : WARP - 1 - __clz(possible);
            found.index = i * WARP + holder;
            found.own = from(weights[i], holder);
            found.before = from(cumulative[i], holder) - found.own;
            reached = enough;
        }
    }
    return found;
}

struct Drawn {
    Inverted block, member;

    INLINE Word index() const { return block.index * BLOCK + member.index; }
};

template <Word COUNT, class Weight> INLINE Drawn categorical(Weight weight, Pair levels) {
    constexpr Word BLOCKS = (COUNT + BLOCK - 1) / BLOCK;
    Real sums[SLOTS<BLOCKS>] = {}, members[BLOCK / WARP];
    const auto weigh = [&](Word block) {
        Real total = 0;
#pragma unroll
        for (int i = 0; i < BLOCK / WARP; ++i) {
            const Word index = block * BLOCK + i * WARP + lane();
            total += members[i] = COUNT % BLOCK == 0 || index < COUNT ? weight(index) : 0;
        }
        return total;
    };
#pragma unroll 4
    for (Word block = 0; block < BLOCKS; ++block) {
        const Real total = sum(weigh(block));
#pragma unroll
        for (Word i = 0; i < SLOTS<BLOCKS>; ++i)
            sums[i] = block == i * WARP + lane() ? total : sums[i];
    }
    const Inverted block = invert(sums, uniform(levels.first));
    weigh(block.index);
    return {block, invert(members, uniform(levels.second))};
}
