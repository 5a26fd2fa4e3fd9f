"""The GPU kernel against the JAX path: on a GPU if there is one, and else on the stand-in."""

import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import stand_in
from gpu_cases import CASES, TABLE, Case

from eluderjax import agents
from eluderjax.environments import GLM, Finite, IndependentArms, Linear
from eluderjax.simulation import backends, gpu_check

# The lengths of these actions tie only up to rounding, which then decides the first choice.
SPHERE = TABLE / np.linalg.norm(TABLE, axis=1)[:, None]
SMALL = Case(
    Linear(features=SPHERE, prior_variance=3.0, reveal_norm=True, repeats=2), agents.OFUL()
)
# The JAX path is slow to compile for these, and smaller cases have the same rules.
COMPARED = [case for case in CASES if case not in ("linear, UCB", "finite, UCB")]
OPTIMISED = ("Bernoulli, prior", "drawn bits, subset")  # `test_paths.py` has these programs
QUICK = "jax_disable_most_optimizations"  # compiling takes far longer than these runs


@pytest.fixture(autouse=True)
def real():
    with stand_in.gpu() as is_real:
        before = jax.config.read(QUICK)
        jax.config.update(QUICK, not is_real)
        yield is_real
        jax.config.update(QUICK, before)


@pytest.fixture
def trusted(monkeypatch):
    monkeypatch.setattr(gpu_check, "fault", lambda *arguments: None)


def build(case, backend="auto", checkpoints=None):
    """A player that records all it can, and the warnings."""
    env, agent, dtype, horizon = case
    records = {name: name for name in ("action", "reward", *["width"] * hasattr(agent, "bounds"))}
    checkpoints = np.arange(1, horizon + 1) if checkpoints is None else np.array(checkpoints)
    made = backends.Backends(backend, 8, 5, checkpoints, dtype)
    return made.player(env, agent, records), made.findings


def on_gpu(player):
    return player.backend == "fused" and player.device.startswith("gpu (")


def ready(case, backend="auto", checkpoints=None):
    player = build(case, backend, checkpoints)[0]
    assert on_gpu(player) == (backend != "jax")
    player.compile()
    return player


def alter(monkeypatch, old, new):
    """Change the kernel's source."""
    from eluderjax.kernels.gpu import card, launch, source

    monkeypatch.setattr(card, "source", lambda variant: source.source(variant).replace(old, new))
    monkeypatch.setattr(launch, "card", card.Card)  # which has compiled nothing


def assert_same_bits(first, second):
    jax.tree.map(np.testing.assert_array_equal, first, second)


class Keeper:
    """Saves after every launch, and stops the player once it has saved so many times."""

    def __init__(self, player, state=None, stop_after=0):
        self.player, self.state, self.left = player, state, stop_after

    def restore(self):
        return self.state

    def due(self):
        return True

    def save(self, state):
        self.state, self.left = {name: np.array(x) for name, x in state.items()}, self.left - 1
        if self.left == 0:
            self.player.stop()


@pytest.mark.usefixtures("trusted")
@pytest.mark.parametrize("case", COMPARED)
def test_the_paths_agree_step_by_step(case, real):
    if case in OPTIMISED:
        jax.config.update(QUICK, False)
    count = 67 if real else 3 if isinstance(CASES[case].env, Finite) else 15
    slow, fast = (ready(CASES[case], backend).play(8, count) for backend in ("jax", "auto"))
    assert jax.tree.map(lambda x: (x.shape, x.dtype), slow) == jax.tree.map(
        lambda x: (x.shape, x.dtype), fast
    )
    together = np.logical_and.accumulate(slow.records["action"] == fast.records["action"], axis=1)
    exact = CASES[case].dtype == "float64"
    assert together.all() if exact else together.mean() > 0.9

    def compare(theirs, mine):
        kept = together if theirs.ndim == 2 else together[:, -1]
        tolerance = 1e-9 if exact else 1e-3
        slack = tolerance / 10 * np.abs(theirs).max()
        np.testing.assert_allclose(mine[kept], theirs[kept], rtol=tolerance, atol=slack)

    jax.tree.map(compare, slow, fast)


@pytest.mark.usefixtures("trusted")
@pytest.mark.parametrize("case", ["linear, UCB", "logistic, Thompson", "finite, Thompson"])
def test_calls_launches_and_resuming_change_no_bit(case, monkeypatch):
    from eluderjax.kernels.gpu import launch

    whole = (player := ready(CASES[case])).play(0, count := 2 * player.block_size + 1)
    assert player.steps_done() == 3 * player.block_size * 70
    with ThreadPoolExecutor(3) as pool:
        starts = range(0, count, player.block_size)
        parts = pool.map(lambda at: player.play(at, min(player.block_size, count - at)), starts)
    assert_same_bits(whole, jax.tree.map(lambda *x: np.concatenate(x), *parts))

    monkeypatch.setattr(launch, "FIRST_ROUNDS", 7)
    monkeypatch.setattr(launch, "MOST_GROWTH", 1)
    monkeypatch.setattr(launch, "STRETCH_SECONDS", 1e9)
    keeper = Keeper(player, stop_after=2)
    with pytest.raises(InterruptedError):
        player.play(0, count, keeper)
    assert keeper.state["done"] == 21  # the launch that was under way is saved too
    with pytest.raises(InterruptedError):
        player.play(0, count)
    keeper.state["regret"][0, 0] = whole.regret[0, 0] = 123  # so it cannot have started again
    later = ready(CASES[case])
    assert_same_bits(whole, later.play(0, count, Keeper(later, keeper.state)))


@pytest.mark.usefixtures("trusted")
def test_calls_take_turns_on_the_devices(real):
    devices = backends.nvidia_devices() if real else [stand_in.device(n) for n in (0, 3)]
    with stand_in.seeing(*devices):
        player = ready(SMALL, checkpoints=[3, 20])
    stand_in.cupy.launches.clear()
    first, *others = (player.play(8, 5) for _ in range(len(devices) + 1))
    for other in others:
        assert_same_bits(first, other)
    assert real or stand_in.cupy.launches == [0, 3, 0]
    assert_same_bits(first.regret, ready(SMALL).play(8, 5).regret[:, [2, 19]])


@pytest.mark.usefixtures("trusted")
def test_a_full_card_raises_memory_error_and_stays_usable():
    player = ready(SMALL)
    with pytest.raises(MemoryError, match=r"GPU \d+ is out of memory"):
        player.play(0, 2**31 - 8)
    assert np.isfinite(player.play(0, 8).regret).all()


@pytest.mark.usefixtures("trusted")
def test_an_overflow_fails_only_its_instance():
    """Whoever plays the second action squares 10³⁰."""
    env = Linear(features=[[1e-15, 0], [0, 1e15]] * 9, noise_sd=1e-15)
    outcome = ready(Case(env, agents.LinUCB(0.0), horizon=5)).play(0, 32)
    overflowed = np.logical_or.accumulate(outcome.records["action"] % 2 == 1, axis=1)
    assert 0 < overflowed[:, -1].sum() < 32
    np.testing.assert_array_equal(np.isnan(outcome.regret[:, 1:]), overflowed[:, :-1])
    np.testing.assert_array_equal(
        np.isnan(outcome.diagnostics["rounding_error"]), overflowed[:, -1]
    )


@pytest.mark.usefixtures("trusted")
def test_the_sums_are_compensated(real):
    rounds = 10**6 if real else 20_000
    env = Linear(features=[[0.6, 0.8], [-0.6, -0.8]] * 9, means=[0.9, 1.0] * 9, prior_variance=10.0)
    outcome = ready(Case(env, agents.LinUCB(0.5)), checkpoints=[rounds + 1]).play(0, 2)
    np.testing.assert_allclose(outcome.records["width"] ** 2, 1 / (rounds + 0.1), rtol=2e-5)
    np.testing.assert_allclose(outcome.uniform_regret, 0.05 * (rounds + 1), rtol=2e-6)


def test_auto_checks_each_variant_once(monkeypatch):
    player, findings = build(SMALL)
    assert (on_gpu(player), findings) == (True, [])
    monkeypatch.setattr(gpu_check, "JaxPlayer", None)
    assert on_gpu(build(SMALL._replace(agent=agents.GPUCB(0.3)), "fused")[0])


def test_a_near_tie_that_is_split_otherwise_passes_the_check(monkeypatch):
    usual = ready(SMALL).play(0, 32).records["action"]
    gpu_check._verdicts.clear()
    alter(monkeypatch, "TIE_EPSILONS * EPSILON", "0")
    assert (ready(SMALL).play(0, 32).records["action"] != usual)[:, 0].mean() > 0.5


@pytest.mark.parametrize(
    ("right", "wrong", "reason"),
    [
        ("wanted = any_row(key, seen)", "wanted = 0", "differed from the JAX path in"),
        ("seen.reward * scale", "seen.reward * scale * 0.9f", "differed from the JAX path in"),
        ("struct World", "strcut World", "did not compile or run"),
    ],
    ids=["ties", "rewards", "syntax"],
)
def test_a_broken_kernel_falls_back_with_a_warning(right, wrong, reason, monkeypatch):
    alter(monkeypatch, right, wrong)
    player, (finding,) = build(SMALL)
    assert player.backend == "jax"
    assert finding.startswith("the slower JAX path ran")
    assert reason in finding


def test_without_cupy_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    for name in ("card", "launch"):
        monkeypatch.delitem(sys.modules, f"eluderjax.kernels.gpu.{name}", raising=False)
    player, (finding,) = build(SMALL)
    assert player.backend == "jax"
    assert "Install eluderjax[cuda]" in finding


def test_the_choice_where_the_gpu_kernel_does_not_apply():
    arms = Case(IndependentArms(3), agents.Uniform())
    player, findings = build(arms)
    assert (player.backend, findings) == ("jax", [])
    player, findings = build(arms, "fused")
    assert (player.backend, on_gpu(player)) == ("fused", False)
    assert findings == [
        "the CPU kernel ran, because the GPU kernel has no IndependentArms environment."
    ]
    player, findings = build(Case(Linear(3, 8), agents.VarianceIDS()))
    assert (player.backend, findings) == ("jax", [])
    player, findings = build(Case(GLM(2, 3, link="probit"), agents.Uniform()), "fused")
    assert not on_gpu(player)
    assert "link" in findings[0]
    for other in (stand_in.device(0, "tpu", "TFRT TPU"), stand_in.device(0, "gpu", "rocm 60300")):
        with stand_in.seeing(other):
            player, findings = build(CASES["means, uniform"])
        assert (player.backend, findings) == ("jax", [])
