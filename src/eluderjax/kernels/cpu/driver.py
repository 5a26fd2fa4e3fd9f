"""The one loop that plays every fused agent."""

from typing import Any, NamedTuple

from eluderjax.factor import kahan_add
from eluderjax.kernels.cpu.jit import inlined
from eluderjax.kernels.cpu.memory import gather, poll, scratch
from eluderjax.kernels.cpu.world import World
from eluderjax.random import STREAMS, Stream

_INSTANCE, _OFFER, _ACT, _REWARD = map(
    int, (Stream.INSTANCE, Stream.OFFER, Stream.ACT, Stream.REWARD)
)


inlined(kahan_add)


class Job(NamedTuple):
    """The inputs and outputs of one call. A group is one vector of instances."""

    groups: int
    keys: Any  # [groups]: the first word of each instance's keys
    truth_keys: Any  # [groups]: the same for the draw of the instance, which repeats share
    seed: int  # the second word of the keys of round 0
    checkpoints: Any  # [points] scalars: rising rounds, of which the last is the horizon
    points: int
    recording: bool
    regret: Any  # [groups, points]
    action: Any  # [groups, points] if recording
    reward: Any  # [groups, points] if recording
    width: Any  # [groups, points] if recording
    uniform_regret: Any  # [groups]
    rounding_error: Any  # [groups]
    stop: Any  # [1] scalar, which another thread sets to end the call
    rounds_done: Any  # [1] scalar, which another thread reads


def drive(world: World, rule: Any, job: Job) -> None:
    shape, shown = world.shape, world.offers.shown
    x, noise = scratch(shape), scratch(shape)
    for group in range(job.groups):
        k0, k1 = job.keys[group], shape.word + job.seed
        world.draw((job.truth_keys[group], k1 + _INSTANCE))
        rule.start(world.theta)
        regret = regret_excess = uniform = uniform_excess = best = uniform_gap = shape.zero
        saved = 0
        for t in range(1, job.checkpoints[job.points - 1] + 1):
            if poll(job.stop):
                return
            k1 += STREAMS
            if (t - 1) % shape.batch == 0:
                world.noise((k0, k1 + _REWARD), noise)
            if world.offers.renew((k0, k1 + _OFFER), world.theta) or t == 1:
                best, uniform_gap = world.stakes()
            index = rule.choose(shown, t, (k0, k1 + _ACT))
            mean, rows = gather(shown.means, index, 0), index * shape.dim
            for j in range(shape.dim):
                x[j] = gather(shown.features, rows, j)
            x[shape.dim] = mean + noise[(t - 1) % shape.batch]
            regret, regret_excess = kahan_add(regret, regret_excess, best - mean)
            uniform, uniform_excess = kahan_add(uniform, uniform_excess, uniform_gap)
            if t == job.checkpoints[saved]:
                at = group * job.points + saved
                saved += 1
                job.regret[at] = regret
                if job.recording:
                    job.action[at] = world.offers.identify(index)
                    job.reward[at] = x[shape.dim]
                    job.width[at] = rule.width(x)
            rule.learn(x)
            job.rounds_done[0] += 1
        job.uniform_regret[group] = uniform
        job.rounding_error[group] = rule.rounding_error()
