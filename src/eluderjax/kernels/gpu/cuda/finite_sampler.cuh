// `Thompson` on a `FinitePosterior`.
//
// As in `kernels/cpu/finite.py`, plays of one action wait and are charged together, and no function
// is touched while a bound on the odds against the last draw proves that it would come again.

constexpr Real ROUNDING = 1e-5;  // added to a sum of weights, so that it stays an upper bound

struct Memory {
    Misfits misfits;
    Real drawn[ACTIONS];  // the values of the last draw
};
__shared__ Memory memory;

struct Rule {
    Ahead<Word> first_level, second_level;
    Real least;
    Word last;  // the last draw
    // The odds against it, of the blocks before and after its own, and of that block's members
    // before and after it; and how far they may have grown before the waiting plays.
    Real odds[4], grown;
    Word action;  // of the waiting plays
    Real plays, mean;

    INLINE void start(const World& world, Key) {
        memory.misfits.start(world.job.log_prior);
        *this = {};
        last = FUNCTIONS, grown = infinite();
    }

    INLINE Real growth(const World& world) const {
        if (plays == 0) return grown;
        return grown * exp(world.job.scale * (plays * deviance(mean, memory.drawn[action])));
    }

    INLINE void settle(const World& world) {
        if (plays > 0) least = memory.misfits.charge(world, action, plays, mean, least);
        plays = 0;
    }

    INLINE int choose(const World& world, Key key, int t) {
        const auto draw = [&](int round) { return words(stream(key, round, ACT)); };
        const Pair levels = {
            first_level.of_round(t, [&](int round) { return draw(round).first; }),
            second_level.of_round(t, [&](int round) { return draw(round).second; }),
        };
        const Real first = uniform(levels.first), second = uniform(levels.second);
        const Real bound = growth(world);
        const bool same_block = bound * odds[0] < first && bound * odds[1] < 1 - first;
        const bool same_member = bound * odds[2] < second && bound * odds[3] < 1 - second;
        if (!(same_block && same_member)) redraw(world, levels);
        const auto score = [&](Word row) { return memory.drawn[world.id(row)] + 0 * least; };
        return argmax<OFFERED, UNROLLED>(stream(key, t, ACT), score);
    }

    INLINE void redraw(const World& world, Pair levels) {
        settle(world);
        const Real* log_prior = world.job.log_prior;
        const auto log_weight = [&](Word f) {
            return world.job.scale * (least - memory.misfits.values[f]) + (log_prior ? log_prior[f] : 0);
        };
        Real top = log_prior ? -infinite() : 0;
        if (log_prior) {
            for_functions([&](Word f) { top = fmax(top, log_weight(f)); });
            top = highest(top);
        }
        const auto weight = [&](Word f) { return exp(log_weight(f) - top); };
        const Drawn drawn = categorical<FUNCTIONS>(weight, levels);
        const Inverted &block = drawn.block, &member = drawn.member;
        const auto against = [&](Real side) { return (side + ROUNDING * block.total) / member.own; };
        odds[0] = against(block.before), odds[1] = against(block.total - block.before - block.own);
        odds[2] = against(member.before), odds[3] = against(member.total - member.before - member.own);
        grown = 1;
        if (drawn.index() == last) return;
        last = drawn.index();
        __syncwarp();
        for (Word k = lane(); k < ACTIONS; k += WARP) memory.drawn[k] = entry(world, last, k);
        __syncwarp();
    }

    INLINE Real width(const World&, const Observation&, int) const { return 0; }

    INLINE void learn(const World& world, const Observation& seen, Key, int t) {
        memory.misfits.count(seen);
        if (seen.action != action) grown = growth(world), settle(world);
        action = seen.action, plays += 1;
        mean = plays > 1 ? mean + (seen.reward - mean) / plays : seen.reward;
        if (t % RECOUNT_ROUNDS) return;
        settle(world);
        least = memory.misfits.recount(world, least), grown = infinite();
    }

    INLINE Real rounding_error(const World&, int) const { return 0; }

    INLINE Real incidents(const World& world) {
        settle(world);
        return memory.misfits.ruled_out(world, least);
    }
};
