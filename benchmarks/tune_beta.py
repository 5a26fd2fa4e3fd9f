"""Choose the constant β of `linear-2014`'s tuned-ucb, on seeds that the experiment does not use."""

import numpy as np

import eluderjax as ej

SEEDS = (101, 102)
INSTANCES = 20_000
BETAS = (2.0, 3.0, 4.0, 4.5, 5.0, 5.25, 5.5, 5.75, 6.0, 6.25, 6.5, 7.0, 8.0, 10.0)


def main() -> None:
    env = ej.environments.Linear(dim=10, actions=100, prior_variance=10.0)
    agents = {f"{beta:g}": ej.agents.GPUCB(beta=beta) for beta in BETAS}
    runs = (ej.simulate(env, agents, 1000, INSTANCES, seed, keep="final") for seed in SEEDS)
    regret = np.hstack([result.regret.values for result in runs])
    for beta, row in zip(BETAS, regret, strict=True):
        print(f"β = {beta:<5g} {row.mean():6.2f} ± {row.std(ddof=1) / len(row) ** 0.5:.2f}")
    print(f"best: β = {BETAS[regret.mean(1).argmin()]:g}")


if __name__ == "__main__":
    main()
