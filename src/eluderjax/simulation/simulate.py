"""Many instances of several agents: validate, choose back ends, play, and gather."""

import functools
import json
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from eluderjax import checks, random
from eluderjax.errors import InputError, RunWarning
from eluderjax.kernels.player import Player
from eluderjax.simulation import episode, memory, records, workers
from eluderjax.simulation.backends import BACKENDS, Backends
from eluderjax.simulation.describe import describe, kind_of, versions
from eluderjax.simulation.findings import findings
from eluderjax.simulation.progress import bar
from eluderjax.simulation.results import Results

DTYPES = ("float32", "float64")


def simulate(
    env: Any,
    agents: Any,
    horizon: int,
    instances: int,
    seed: int = 0,
    *,
    keep: str | None = None,
    record: records.Request = None,
    dtype: Any = "float32",
    backend: str = "auto",
    threads: int | None = None,
    chunk_size: int | None = None,
    block_size: int | None = None,
    progress: bool = False,
) -> xr.Dataset:
    """Play every agent on the same instances, with the same noise.

    Args:
        env: the environment.
        agents: a dict from names to agents, or one agent.
        horizon: T, the number of rounds.
        instances: the number of runs of each agent; a multiple of the environment's `repeats`.
        seed: with an instance's number, it fixes all of that instance's draws.
        keep: each instance's regret at every round ("full"), at about 200 rounds ("curves"), at
            the horizon ("final"), or not at all ("summary"). The default is the first of the
            last three that is within 1 GiB, or "full" with `record`.
        record: names among "action", "reward", "width", "covered" and "in_set"; or a dict from
            names to those or to functions of the agent's state after each round.
        dtype: "float32" or "float64".
        backend: "fused", "jax", or "auto" for the fused kernel where there is one.
        threads: the default is one for each core. It changes no result.
        chunk_size: the most instances that a thread holds at once, in whole blocks. It changes
            no result.
        block_size: instances that the JAX path computes together. It may change the rounding.
        progress: show a bar on standard error.

    Returns:
        A Dataset with `regret` (agent, instance, round), `mean_regret` and `stderr`
        (agent, round), the records, and a description of the run in its attributes.

    Warns:
        RunWarning: an instance failed, the run needs float64, fits did not converge, a chain
            hardly moved, an agent did worse than uniform play, the truth is outside an agent's
            class, or the default `keep` holds no curves.
    """
    job = Job(
        env,
        agents,
        horizon,
        instances,
        seed,
        keep=keep,
        record=record,
        dtype=dtype,
        backend=backend,
        block_size=block_size,
    )
    runs = job.run(threads=threads, chunk_size=chunk_size, progress=progress)
    for finding in json.loads(runs.attrs["warnings"]):
        warnings.warn(finding, RunWarning, stacklevel=2)
    return runs


class Job:
    """A validated call of `simulate`, which has compiled no loop yet. It can `run` once."""

    def __init__(
        self,
        env: Any,
        agents: Any,
        horizon: int,
        instances: int,
        seed: int = 0,
        *,
        keep: str | None = None,
        record: records.Request = None,
        dtype: Any = "float32",
        backend: str = "auto",
        block_size: int | None = None,
    ) -> None:
        episode.check_environment(env)
        self._env, self._agents = env, _named(agents)
        self._horizon = checks.whole("horizon", horizon, most=random.MAX_HORIZON)
        self._instances = checks.whole("instances", instances, most=random.MAX_INSTANCES)
        self._seed = checks.whole("seed", seed, least=0, most=random.MAX_SEED)
        self._dtype = checks.choice("dtype", _dtype_name(dtype), DTYPES)
        self._itemsize = np.dtype(self._dtype).itemsize
        self._records = records.parse(record)
        self._repeats = episode.repeats_of(env)
        if self._instances % self._repeats:
            raise InputError(
                f"instances = {self._instances:,} counts every run, so it must be a multiple of "
                f"repeats = {self._repeats:,}."
            )
        checks.choice("backend", backend, BACKENDS)
        block_size = checks.whole("block_size", block_size, most=2**24, optional=True)
        self._findings: list[str] = []
        self._keep = self._choose_keep(keep)
        memory.require(self._kept_bytes(self._itemsize))
        self._checkpoints = memory.checkpoints(self._horizon, self._keep)
        self._players = {name: self._player(name, backend, block_size) for name in self._agents}
        self._inputs: dict[str, np.ndarray] = {}
        self._settings = {
            "horizon": self._horizon,
            "instances": self._instances,
            "seed": self._seed,
            "dtype": self._dtype,
            "keep": self._keep,
        }
        pieces = {"record": self._records, "environment": env, "agents": self._agents}
        self.experiment = json.dumps(self._settings | describe(pieces, self._inputs))

    def run(
        self, *, threads: int | None = None, chunk_size: int | None = None, progress: bool = False
    ) -> xr.Dataset:
        threads = checks.whole("threads", threads, most=4096, optional=True)
        chunk_size = checks.whole("chunk_size", chunk_size, most=2**62, optional=True)
        shown = checks.flag("progress", progress)
        players, instances, points = self._players, self._instances, len(self._checkpoints)
        kept = self._kept_bytes(
            max(memory.point_bytes(p, self._itemsize) for p in players.values())
        )
        threads = threads or workers.core_count()
        threads = memory.fitting_threads(players, threads, kept, points, self._itemsize)
        results = Results(
            players, self._checkpoints, instances, self._repeats, self._keep, self._dtype
        )
        timings = {}
        for name, player in players.items():
            count = threads if player.device.startswith("cpu") else 1
            most = chunk_size or memory.chunk_limit(player, points, self._itemsize)
            plan = workers.chunks(instances, player.block_size, most, count)
            steps = -(-instances // player.block_size) * player.block_size * self._horizon
            with bar(name.ljust(max(map(len, players))), steps, shown) as report:
                take = functools.partial(results.take, name)
                timings[name] = workers.run(player, plan, count, take, report)
            tally = results.tallies[name]
            found = findings(self._env, self._agents[name], tally, self._settings)
            self._findings += [f"{name}: {finding}" for finding in found]
        measured = self._agents.values() if "width" in self._records.values() else ()
        runs = results.dataset(timings, [episode.width_kind(self._env, a) for a in measured])
        for name, array in self._inputs.items():
            runs[name] = ([f"{name}_axis_{i}" for i in range(array.ndim)], array)
        runs["backend"].attrs["block_size"] = json.dumps([p.block_size for p in players.values()])
        return runs.assign_attrs(
            **self._settings,
            repeats=self._repeats,
            experiment=self.experiment,
            versions=json.dumps(versions()),
            warnings=json.dumps(self._findings),
        )

    def _kept_bytes(self, point_bytes: int) -> int:
        runs = len(self._agents) * self._instances
        # Under "full", the mean curves and their float64 sums are as long as the horizon too.
        curves = 64 * len(self._agents) * self._horizon * (self._keep == "full")
        return memory.kept_bytes(self._keep, runs, self._horizon, point_bytes) + curves

    def _choose_keep(self, keep: str | None) -> str:
        if keep is not None:
            keep = checks.choice("keep", keep, memory.KEEPS)
            if self._records and keep not in ("full", "curves"):
                raise InputError(f'`record` needs keep = "full" or "curves", not "{keep}".')
            return keep
        if self._records:
            return "full"
        runs = len(self._agents) * self._instances
        keep = memory.default_keep(runs, self._horizon, self._itemsize)
        if keep != "curves":
            self._findings.append(
                f'every instance\'s curve would take more than 1 GiB, so keep = "{keep}". '
                "Set `keep` to choose."
            )
        return keep

    def _player(self, name: str, backend: str, block_size: int | None) -> Player:
        env, agent = self._env, self._agents[name]
        backends = Backends(backend, block_size, self._seed, self._checkpoints, self._dtype)
        try:
            episode.check_agent(agent, self._records)
            return backends.player(env, agent, self._records)
        except InputError as error:
            raise InputError(f"agent {name!r}: {error}") from None


def _named(agents: Any) -> dict[str, Any]:
    if isinstance(agents, list | tuple) and not hasattr(agents, "act"):
        raise InputError("agents must be a dict from names to agents, or one agent.")
    named = dict(agents) if isinstance(agents, Mapping) else {kind_of(type(agents)): agents}
    if not named:
        raise InputError("there are no agents.")
    for name in named:
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError(f"an agent's name must be one line of text, but is {name!r}.")
    return named


def _dtype_name(dtype: Any) -> Any:
    try:
        return np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype
    except TypeError:
        return dtype
