// The one loop that plays every fused agent, as `eluderjax.simulation.episode` defines it.
//
// A `Rule` keeps its state in its fields and in the shared `memory`. `key` is the instance's.
//   start(world, key)
//   choose(world, key, t)             the row to play, or −1 if a score is NaN
//   width(world, observation, t)      of the played action's bounds, before it learns
//   learn(world, observation, key, t)
//   rounding_error(world, t)          after round t
//   incidents(world)                  its other diagnostic

struct Carry {
    Rule rule;
    Ahead<Real> noise;
    Sum regret, uniform_regret;
};

constexpr Word MEMORY_WORDS = sizeof(Memory) / sizeof(Word);

// What a warp leaves for the next launch. The world is drawn again.
struct Saved {
    Carry lanes[WARP];
    Word memory[MEMORY_WORDS + 1];
};

INLINE void copy_memory(void* target, const void* source) {
    __syncwarp();
    for (int i = lane(); i < int(MEMORY_WORDS); i += WARP)
        memcpy(static_cast<Word*>(target) + i, static_cast<const Word*>(source) + i, sizeof(Word));
    __syncwarp();
}

extern "C" __global__ void measure(Word* saved_bytes) { *saved_bytes = sizeof(Saved); }

extern "C" __global__ void __launch_bounds__(WARP) play(const Job job) {
    const Word number = blockIdx.x * TEAMS + team(), instance = job.first + number;
    const Key key = {job.seed_first + instance, job.seed_second};
    const Key truth_key = {job.seed_first + instance / job.repeats, job.seed_second};
    Saved& saved = static_cast<Saved*>(job.saved)[blockIdx.x];
    World world(job, stream(truth_key, 0, INSTANCE));
    Carry carry = {};
    Rule& rule = carry.rule;
    if (job.done == 0) {
        rule.start(world, key);
    } else {
        carry = saved.lanes[lane()];
        copy_memory(&memory, saved.memory);
    }

    int point = job.points_done, checkpoint = job.checkpoints[point];
    const auto noise = [&](int t) { return world.noise(stream(key, t, REWARD)); };
#pragma unroll 1
    for (int t = job.done + 1; t <= job.until; ++t) {
        world.offer(stream(key, t, OFFER));
        const int row = rule.choose(world, key, t);
        Observation seen;
        seen.action = world.id(row < 0 ? OFFERED - 1 : row);
        seen.features = world.features(seen.action);
        const Real mean = world.mean(seen.action, seen.features);
        seen.reward = world.pay(mean, carry.noise.of_round(t, noise));
        const bool legal = row >= 0 && fabs(seen.reward) < infinite();
        carry.regret.add(legal ? world.regret(mean) : not_a_number());
        carry.uniform_regret.add(world.uniform_gap);
        if (t == checkpoint) {
            const Real width = job.width ? rule.width(world, seen, t) : 0;
            const unsigned long long at = 1ull * number * job.points + point;
            if (member() == 0) {
                job.regret[at] = carry.regret.total;
                if (job.action) job.action[at] = seen.action;
                if (job.reward) job.reward[at] = seen.reward;
                if (job.width) job.width[at] = width;
            }
            checkpoint = job.checkpoints[++point];
        }
        rule.learn(world, seen, key, t);
    }

    if (point < job.points) {
        saved.lanes[lane()] = carry;
        copy_memory(saved.memory, &memory);
        return;
    }
    const Real error = rule.rounding_error(world, job.until), incidents = rule.incidents(world);
    if (member() == 0) {
        Real* finals = job.finals + 3ull * number;
        finals[0] = carry.uniform_regret.total, finals[1] = error, finals[2] = incidents;
    }
}
