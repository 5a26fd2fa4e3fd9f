"""The host's side of the fused kernel for MDPs. JAX draws each group's instances for it."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from eluderjax import checks, classes, random
from eluderjax.kernels.cpu import beliefs, episodes, variates
from eluderjax.kernels.cpu.counts import Counts
from eluderjax.kernels.cpu.launch import Host
from eluderjax.kernels.cpu.memory import Buffer, Shape
from eluderjax.kernels.player import Keeper, Outcome
from eluderjax.rl import agents
from eluderjax.rl.agents import priors, psrl
from eluderjax.rl.mdps.base import MDP, noiseless
from eluderjax.simulation import episode
from eluderjax.simulation.boxes import box, unbox
from eluderjax.simulation.stretch_player import precision

_NOISES = {
    classes.GaussianNoise: episodes.GAUSSIAN,
    classes.UniformNoise: episodes.UNIFORM,
    classes.BernoulliNoise: episodes.BERNOULLI,
}
_DRAWN = ("moves", "ladders", "means", "first", "gaps", "uniform")


class EpisodeKernel(Host):
    """`PSRL` on tables, `UCBVI` or `EpsilonGreedy`, in any MDP."""

    def __init__(
        self,
        env: MDP,
        agent: Any,
        seed: int,
        checkpoints: np.ndarray,
        records: Mapping[str, Any],
        dtype: str,
    ) -> None:
        super().__init__(episode.repeats_of(env), seed, checkpoints, records, dtype)
        self._boxed = box(env)
        self._use(Builder(self.shape, env, agent, int(checkpoints[-1])), episodes.drive_episodes)

    def compile(self) -> None:
        super().compile()
        self._load(self._idle[-1][0], 0)

    def play(self, first: int, count: int, keeper: Keeper | None = None) -> Outcome:
        play, lanes = super().play, self.shape.lanes
        groups = [play(first + at, min(lanes, count - at), keeper) for at in range(0, count, lanes)]
        return jax.tree.map(lambda *rows: np.concatenate(rows), *groups)

    def _load(self, world: Any, first: int) -> None:
        numbers = np.arange(first, first + self.shape.lanes, dtype=np.uint32)
        with precision(self.shape.dtype), jax.default_device(jax.local_devices(backend="cpu")[0]):
            moves, means, start, gaps, uniform = jax.device_get(
                _draw(self._boxed, self._seed, numbers)
            )
        laws = np.concatenate([moves.reshape(len(start), -1, start.shape[1]), start[:, None]], 1)
        ladders = np.cumsum(laws, axis=2)
        with np.errstate(all="ignore"):  # `uniform` is NaN for an instance that is no MDP
            ladders /= ladders[..., -1:]
        for name, values in zip(_DRAWN, (moves, ladders, means, start, gaps, uniform), strict=True):
            getattr(world, name).array[...] = values.reshape(len(numbers), -1).T


@jax.jit
def _draw(boxed: Any, seed: Any, numbers: Any) -> tuple:
    env = unbox(boxed)

    def one(number: Any) -> tuple:
        truth = episode.draw(env, random.Key(seed, number))
        return *truth[:3], *env._stakes(truth)[1:]

    return jax.vmap(one)(numbers)


class Builder:
    """Lays out a thread's memory. The settings come from the JAX agent, where they are defined."""

    def __init__(self, shape: Shape, env: MDP, agent: Any, horizon: int) -> None:
        self._shape, self._env, self._agent = shape, env, agent

        def start() -> tuple:
            problem = env.problem(episode.draw(env, random.key(0)), horizon)
            state = agent.init(problem, random.or_default(None))
            bonuses = agent.bonuses(problem) if isinstance(agent, agents.UCBVI) else None
            sampling = isinstance(agent, agents.PSRL)
            laws = (state.concentration, state.rewards) if sampling else None
            sizes[:] = problem.episode_length, *problem.shape, problem.stationary
            return laws, bonuses

        sizes: list[int] = []
        self._laws, self._bonuses = jax.device_get(jax.jit(start)())
        steps, states, actions, stationary = sizes
        self._sizes = episodes.Sizes(steps, states, actions, 0 if stationary else states * actions)
        self._rows = states * actions * (1 if stationary else steps)

    def vectors(self) -> int:
        """About how many vectors a group takes, with what the host draws for it."""
        return 12 * self._rows * (self._sizes.states + 1) + 4 * math.prod(self._sizes[:3])

    def shared(self) -> list[Buffer]:
        return []

    def build(self) -> tuple[episodes.Process, episodes.Planner]:
        shape, sizes, rows, noise = self._shape, self._sizes, self._rows, self._env.noise_model
        new, states, policy = shape.vectors, sizes.states, math.prod(sizes[:3])
        process = episodes.Process(
            shape,
            sizes,
            moves=new(rows * states),
            ladders=new((rows + 1) * states),
            means=new(rows),
            first=new(states),
            gaps=new(policy),
            uniform=new(1),
            noise_kind=episodes.NOISELESS if noiseless(self._env) else _NOISES[type(noise)],
            noise_sd=float(getattr(noise, "sd", 0.0)),
            here=new(states),
            ahead=new(states),
            levels=new(2 * (sizes.steps + 1)),
        )
        model = episodes.Model(new(rows * states), new(rows), new(rows))
        moves = beliefs.Moves(shape, rows, states, new(rows * states, dtype=np.uint32))
        optimist = self._bonuses is not None
        belief: Any
        if self._laws is None:
            counts = Counts.allocate(shape, rows)
            belief = beliefs.Empirical(model, moves, counts, checks.LARGEST * optimist)
        else:
            concentration, payer = float(self._laws[0]), self._payer(process)
            gammas = self._gammas(rows * states)
            belief = beliefs.Sampled(model, moves, gammas, concentration, psrl.TRANSITIONS, payer)
        low, high = map(float, self._env.reward_range if optimist else (-np.inf, np.inf))
        bonuses = shape.scalars(self._bonuses if optimist else np.zeros(sizes.steps))
        epsilon, memory = getattr(self._agent, "epsilon", 0.0), map(new, (policy, states, states))
        settings = bonuses, low, high, float(epsilon)
        return process, episodes.Planner(shape, sizes, belief, model, *settings, *memory)

    def _gammas(self, count: int) -> variates.Betas:
        return variates.Betas.allocate(self._shape, *np.ones((2, -(-count // 2))))

    def _payer(self, process: episodes.Process) -> Any:
        shape, rows, prior = self._shape, self._rows, self._laws[1]
        if prior is None:
            return beliefs.KnownRewards(rows, process.means)
        counts = Counts.allocate(shape, rows)
        if isinstance(prior, priors.NormalGammaPrior):
            terms = float(prior.mean), float(prior.variance), float(prior.count)
            sums = shape.vectors(rows), shape.vectors(rows)
            gammas = self._gammas(rows)
            return beliefs.NormalGammaRewards(counts, *sums, gammas, terms, priors.LEAST_TILT)
        laws: Any
        first, second = prior.terms
        if isinstance(prior.noise, classes.BernoulliNoise):
            laws = variates.Betas.allocate(shape, first, second)
        else:
            laws = variates.Normals.allocate(shape, first, second, prior.noise.sd**2)
        return beliefs.ConjugateRewards(counts, laws, *map(shape.scalars, prior.terms))
