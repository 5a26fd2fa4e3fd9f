"""The loop that plays an agent on a finite class."""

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
    ruled_out: Any  # [groups]: the diagnostic of an estimator on a finite class
    until: int  # the last round of this call
    reached: Any  # [2] scalars: the rounds played and checkpoints filled, for a call that goes on
    totals: Any  # [4]: the two regrets and their excesses, for a call that goes on
    stop: Any  # [1] scalar, which another thread sets to end the call
    rounds_done: Any  # [1] scalar, which another thread reads


def drive(world: World, rule: Any, job: Job) -> None:
    """Play every group to the horizon. A lone group may end early, and go on in another call."""
    shape, offers = world.shape, world.offers
    noise = scratch(shape)
    before, filled = job.reached[0], job.reached[1]
    for group in range(job.groups):
        k0, k1 = job.keys[group], shape.word + (job.seed + before * STREAMS)
        regret = regret_excess = uniform = uniform_excess = best = uniform_gap = shape.zero
        if before == 0:
            offers.pool.fill((job.truth_keys[group], k1 + _INSTANCE))
            rule.start((k0, k1 + _INIT))
        else:
            regret, regret_excess = job.totals[0], job.totals[1]
            uniform, uniform_excess = job.totals[2], job.totals[3]
        done, saved = before, filled
        while done < job.until and not poll(job.stop):
            t, phase = done + 1, (done - before) % shape.batch
            k1 += STREAMS
            if phase == 0:
                world.noise((k0, k1 + _REWARD), noise)
            if offers.renew((k0, k1 + _OFFER)) or done == before:
                best, uniform_gap = world.stakes()
            index = rule.choose(offers, t, (k0, k1 + _ACT))
            action, mean = offers.identify(index), gather(offers.means, index, 0)
            reward = world.pay(mean, noise[phase])
            regret, regret_excess = kahan_add(regret, regret_excess, best - mean)
            uniform, uniform_excess = kahan_add(uniform, uniform_excess, uniform_gap)
            if t == job.checkpoints[saved]:
                at = group * job.points + saved
                saved += 1
                job.regret[at] = regret
                if job.recording:
                    job.action[at] = action
                    job.reward[at] = reward
                    job.width[at] = rule.width(action)
            rule.learn(action, reward, t)
            job.rounds_done[0] += 1
            done = t
        job.reached[0], job.reached[1] = done, saved
        job.totals[0], job.totals[1] = regret, regret_excess
        job.totals[2], job.totals[3] = uniform, uniform_excess
        if saved < job.points:
            return
        job.uniform_regret[group] = uniform
        job.ruled_out[group] = rule.ruled_out()
