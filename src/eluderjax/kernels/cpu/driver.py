"""The one loop that plays every fused agent."""

from typing import Any, NamedTuple

from eluderjax.kernels.cpu.counts import kahan_add
from eluderjax.kernels.cpu.memory import gather, poll, scratch
from eluderjax.kernels.cpu.world import World
from eluderjax.random import STREAMS, Stream

_INSTANCE, _INIT, _OFFER, _ACT, _REWARD = map(
    int, (Stream.INSTANCE, Stream.INIT, Stream.OFFER, Stream.ACT, Stream.REWARD)
)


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
    incidents: Any  # [groups]: the rule's other diagnostic, if it has one
    stop: Any  # [1] scalar, which another thread sets to end the call
    rounds_done: Any  # [1] scalar, which another thread reads


def drive(world: World, rule: Any, job: Job) -> None:
    shape, shown = world.shape, world.offers.shown
    x, noise = scratch(shape), scratch(shape)
    for group in range(job.groups):
        k0, k1 = job.keys[group], shape.word + job.seed
        world.draw((job.truth_keys[group], k1 + _INSTANCE))
        rule.start(world.theta, (k0, k1 + _INIT))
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
            index = rule.choose(world.offers, t, (k0, k1 + _ACT))
            action = world.offers.identify(index)
            mean, rows = gather(shown.means, index, 0), index * shape.dim
            for j in range(shape.dim):
                x[j] = gather(shown.features, rows, j)
            x[shape.dim] = world.pay(mean, noise[(t - 1) % shape.batch])
            regret, regret_excess = kahan_add(regret, regret_excess, best - mean)
            uniform, uniform_excess = kahan_add(uniform, uniform_excess, uniform_gap)
            if t == job.checkpoints[saved]:
                at = group * job.points + saved
                saved += 1
                job.regret[at] = regret
                if job.recording:
                    job.action[at] = action
                    job.reward[at] = x[shape.dim]
                    job.width[at] = rule.width(x, action)
            rule.learn(x, action, t)
            job.rounds_done[0] += 1
        job.uniform_regret[group] = uniform
        job.rounding_error[group], job.incidents[group] = rule.diagnose()
