"""From the ledgers of a run to a verdict on each result."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from eluderjax.agents.rule import Rule
from eluderjax.inference.least_squares.radius import class_radius
from eluderjax.simulation.episode import repeats_of
from eluderjax.theory import bounds, significance, terms
from eluderjax.theory.assumptions import is_credible
from eluderjax.theory.catalogue import EXPECTATION, PATH, SAMPLING, kind_of
from eluderjax.theory.report import FAILS, HOLDS, Check
from eluderjax.theory.runner import Columns, Runner
from eluderjax.theory.subject import Subject

_TRIVIAL_AT_CT = ("regret_against_width", "width_sum", "regret_bound")


def promised_rate(name: str, subject: Subject) -> float:
    return subject.miss_rate if name == "coverage" else subject.settings.delta


def group_size(name: str, subject: Subject) -> int:
    """Repeats share a θ. So a result that averages over the prior gets one draw from each group."""
    bayesian = name in ("probability_matching", "information_gain") or (
        name in ("decomposition", "regret_against_width", "regret_bound")
        and subject.claim == SAMPLING
    )
    credible = name == "coverage" and is_credible(subject)
    return repeats_of(subject.env) if bayesian or credible else 1


class Judge:
    """Instances that met a value which is not finite count only against `finite_values`."""

    def __init__(self, runner: Runner, final: Columns, level: float) -> None:
        self._runner, self._subject, self._final, self._level = runner, runner.subject, final, level
        self.sound = final["finite_values.first"] == 0

    def mean(self, name: str) -> Any:
        return self._final[name][self.sound].mean(0)

    @property
    def beta(self) -> float:
        return float(self._final["beta"][self.sound].max())

    def check(self, name: str) -> Check:
        subject = self._subject
        kind = kind_of(name, subject.claim)
        check = Check(subject.name, name, kind, HOLDS)
        judge = {PATH: self._on_paths, EXPECTATION: self._on_average}.get(kind, self._on_rate)
        check = dataclasses.replace(check, **judge(name))
        if name in _TRIVIAL_AT_CT and check.verdict == HOLDS and check.right is not None:
            span = subject.facts.span if self._runner.scales is None else self._runner.scales.span
            return dataclasses.replace(check, vacuous=check.right > span * subject.settings.horizon)
        return check

    def _violations(self, name: str, counted: np.ndarray) -> dict[str, Any]:
        rounds = self._final[f"{name}.first"].reshape(len(counted), -1)
        rounds = np.where(counted[:, None] & (rounds > 0), rounds, np.inf).min(1)
        if not len(broken := np.flatnonzero(rounds < np.inf)):
            return {"violations": 0}
        first = int(broken[0])
        return {"violations": len(broken), "instance": first, "round": int(rounds[first])}

    def _on_paths(self, name: str) -> dict[str, Any]:
        found = self._violations(name, self.sound | (name == "finite_values"))
        verdict = {"verdict": FAILS if found["violations"] else HOLDS}
        if name == "finite_values":
            return found | verdict | {"left": float(found["violations"]), "right": 0.0}
        if found["violations"]:
            at = (range(found[key], found[key] + 1) for key in ("instance", "round"))
            then = self._runner.trace(*at)
            left, right = (then[f"{name}.{side}"][0, 0] for side in ("left", "right"))
        elif name == "wide_rounds":
            left, right = self.wide_rounds()
        elif name == "decomposition":
            left, right = self.mean("regret"), self.mean("regret") + self.mean("bonus")[0]
        elif name == "regret_against_width":
            left, right = self.mean("regret"), self.mean("allowance")
        else:
            left, right = self.mean(f"{name}.left"), self.mean(f"{name}.right")
        if name == "wide_rounds" and (scales := self._runner.scales):
            k, horizon = closest(left, right), self._subject.settings.horizon
            found |= {"vacuous": bool(right.min() >= horizon), "reason": f"ε = {scales.eps[k]:.3g}"}
            left, right = left[k], right[k]
        return found | verdict | {"left": float(left), "right": float(right)}

    def wide_rounds(self) -> tuple[np.ndarray, np.ndarray]:
        """At each ε, the largest count of wider rounds, and its bound."""
        left, right = (self._final[f"wide_rounds.{s}"][self.sound] for s in ("left", "right"))
        return left.max(0), right.max(0)

    def _on_rate(self, name: str) -> dict[str, Any]:
        group = group_size(name, self._subject)
        counted = self.sound & (np.arange(len(self.sound)) % group == 0)
        found, rate = self._violations(name, counted), promised_rate(name, self._subject)
        trials = max(int(counted.sum()), 1)
        p_value = significance.binomial(found["violations"], trials, rate)
        return found | {"left": found["violations"] / trials, "right": rate} | self._tested(p_value)

    def _on_average(self, name: str) -> dict[str, Any]:
        """Where the best action is tied, `right` has a column for each way to break the tie."""
        final, subject = self._final, self._subject
        options: dict[str, Any] = {"two_sided": True}
        right: Any
        left, right = final["regret"], np.ones(1)
        if name == "martingale_mean":
            left = np.exp(np.minimum(final["log_stopped"], 200))
            exact = terms.has_exact_mgf(subject.facts.problem.noise)
            options = {"two_sided": exact, "most_sd": math.expm1(2 * terms.LOG_VARIANCE) ** 0.5}
        elif name == "probability_matching":
            likeness = final["likeness"] / np.maximum(final["weight"], 1)[:, None]
            left, right = likeness[:, 0], likeness[:, 1:]
        elif name == "decomposition":
            right = left[:, None] + final["bonus"]
        elif name == "information_gain":
            left, right = final["information"], final["gains"][:, None]
        elif name == "regret_against_width":
            right, options = final["allowance"][:, None], {"two_sided": False}
        else:
            right, options = np.array([self.regret_bound()]), {"two_sided": False}
        right = np.broadcast_to(right, (len(left), right.shape[-1]))
        # A built-in rule breaks ties at random. Another may take the first, as `argmax` does.
        ways = 1 if type(subject.agent).act is Rule.act else right.shape[1]
        tried = (self._compare(name, left, right[:, way], options) for way in range(ways))
        return max(tried, key=lambda found: found.get("p_value", 0))

    def _compare(self, name: str, left: Any, right: Any, options: dict) -> dict[str, Any]:
        group = group_size(name, self._subject)
        whole = self.sound.reshape(-1, group).all(1)
        with np.errstate(invalid="ignore"):
            left, right = (side.reshape(-1, group).mean(1)[whole] for side in (left, right))
        if len(left) < 2 or np.isnan(left - right).any() or np.isinf(left).any():
            return {"verdict": FAILS, "reason": "its terms are not finite"}
        sides = {"left": float(left.mean()), "right": float(right.mean())}
        if np.isinf(right).any():
            endless = {"verdict": FAILS, "reason": "its terms are not finite"}
            return sides | (endless if options["two_sided"] else {"p_value": 1.0})
        slack = self._subject.settings.tolerance * max(map(abs, sides.values()))
        test = significance.mean_excess(left - right, slack, **options)
        return sides | {"stderr": test.stderr} | self._tested(test.p_value)

    def _tested(self, p_value: float) -> dict[str, Any]:
        return {"p_value": p_value, "verdict": FAILS if p_value < self._level else HOLDS}

    def regret_bound(self) -> float:
        subject, scales, beta = self._subject, self._runner.scales, self.beta
        horizon = subject.settings.horizon
        if subject.stand_in:
            delta, sd = min(subject.delta, 0.5 / horizon), subject.facts.noise_sd
            with jax.enable_x64(True):
                own = class_radius(subject.function_class, sd, horizon, delta, subject.alpha)
            beta = max(beta, float(own))
        assert scales is not None
        return float(bounds.regret_bound(horizon, beta, scales.dimension, scales.span))


def closest(left: np.ndarray, right: np.ndarray) -> int:
    """Where left ≤ right is broken by most, or else is nearest to it."""
    with np.errstate(all="ignore"):
        return int(np.nan_to_num(left / right, nan=0.0).argmax())
