// `eluderjax.random.argmax`, with the rows dealt out among a team.

template <Word COUNT> constexpr Word SLOTS = (COUNT + TEAM - 1) / TEAM;

// Calls visit(row, own) for rows member, member + TEAM and so on. All members make the same number
// of calls: one that has run out gets the last row, and `own` is false.
template <Word COUNT, int UNROLLED = 1, class Visit> INLINE void for_rows(Visit visit) {
#pragma unroll UNROLLED
    for (Word slot = 0; slot < SLOTS<COUNT>; ++slot) {
        const Word row = slot * TEAM + member();
        const bool own = COUNT % TEAM == 0 || row < COUNT;
        visit(own ? row : COUNT - 1, own);
    }
}

// What `argmax` picks when all rows tie.
INLINE Word any_row(Key key, Word count) { return below(encrypt(key, 0, TIE).first, count); }

// A uniformly random one of the rows whose score reaches the threshold.
template <Word COUNT, class Score> INLINE Word break_tie(Key key, Score score, Real threshold) {
    Word winner = 0, wanted = COUNT;
#pragma unroll 1
    for (int pass = 0; pass < 2; ++pass) {  // the first only counts
        Word seen = 0;
        for_rows<COUNT>([&](Word row, bool own) {
            const bool tied = score(row) >= threshold && own;
            const Word ties = votes(tied);
            if (tied && seen + __popc(ties & ((1u << member()) - 1)) == wanted) winner = row;
            seen += __popc(ties);
        });
        wanted = any_row(key, seen);
    }
    return reduce(winner, [](Word a, Word b) { return a | b; });
}

// The row with the highest score, or −1 if a score is NaN. One pass keeps each member's two best
// scores, and the scores are computed again only if there is a tie.
template <Word COUNT, int UNROLLED = 1, class Score> INLINE int argmax(Key key, Score score) {
    Real best = -infinite(), second = -infinite();
    Word leader = 0;
    bool broken = false;
    for_rows<COUNT, UNROLLED>([&](Word row, bool own) {
        const Real scored = score(row), value = own ? scored : -infinite();
        broken |= value != value;
        leader = value > best ? row / TEAM : leader;
        second = fmax(second, fmin(value, best));
        best = fmax(best, value);
    });
    const Real top = highest(best), slack = TIE_EPSILONS * EPSILON;
    const Real threshold = top * (top > 0 ? 1 - slack : 1 + slack);
    const Word leaders = votes(best >= threshold);
    Word winner = from(leader * TEAM + member(), __ffs(leaders) - 1);
    if (anywhere(second >= threshold || __popc(leaders) > 1))
        winner = break_tie<COUNT>(key, score, threshold);
    return votes(broken) ? -1 : int(winner);
}
