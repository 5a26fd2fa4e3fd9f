import numpy as np
import pytest
from matplotlib import pyplot

import eluderjax as ej

NAMES = ["_hidden", r"$\bad{ and $5"]
FIGURES = [ej.plot.regret, ej.plot.spread, ej.plot.differences]


def run(horizon=50, instances=40, **options):
    agents = dict(zip(NAMES, [ej.agents.Thompson(), ej.agents.Uniform()], strict=True))
    return ej.simulate(ej.environments.Linear(3, 8), agents, horizon, instances, **options)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def assert_shows(ax, values):
    """The first curve is the mean of the values, and its band is two standard errors."""
    mean, stderr = values.mean(0), values.std(0, ddof=1) / len(values) ** 0.5
    curve = next(line for line in ax.lines if len(line.get_xdata()) > 2)
    np.testing.assert_allclose(curve.get_ydata(), mean, 1e-5)
    x, y = ax.collections[0].get_paths()[0].vertices.T
    edges = y[x == x.max()]
    np.testing.assert_allclose(
        [edges.min(), edges.max()], mean[-1] + stderr[-1] * np.r_[-2, 2], 1e-5
    )


def test_regret_shows_the_instances_that_were_selected():
    runs = run()
    _, ax = pyplot.subplots()
    assert ej.plot.regret(runs, ax) is ax
    assert_shows(ax, runs.regret.values[1])
    assert_shows(ej.plot.regret(runs.isel(agent=0, instance=slice(9))), runs.regret.values[0, :9])


def test_differences_are_paired():
    runs = run()
    gap = runs.regret.values[1] - runs.regret.values[0]
    assert_shows(ej.plot.differences(runs), gap)
    assert_shows(ej.plot.differences(runs, baseline=NAMES[1]), -gap)


def test_spread_shows_the_quartiles():
    runs = run()
    box = ej.plot.spread(runs).patches[1]
    quartiles = np.quantile(runs.regret.values[1, :, -1], [0.25, 0.75])
    np.testing.assert_allclose([box.get_x(), box.get_x() + box.get_width()], quartiles, 1e-5)


def test_names_stay_text_and_lines_differ_without_colour():
    ax = ej.plot.regret(run())
    ax.figure.canvas.draw()
    assert {text.get_text().replace(r"\$", "$") for text in ax.get_legend().texts} == set(NAMES)
    assert len({line.get_linestyle() for line in ax.lines}) == 2


@pytest.mark.parametrize("figure", FIGURES)
@pytest.mark.parametrize(
    "select",
    [
        lambda: run(1, 1),
        lambda: run(keep="final"),
        lambda: run(5000, 4, keep="full"),
        lambda: run().sel(round=20),
        lambda: run().isel(instance=3),
    ],
)
def test_every_figure_draws_odd_results(figure, select):
    ax = figure(select())
    ax.figure.canvas.draw()
    assert 0 < max(len(line.get_xdata()) for line in ax.lines) <= 2000


def test_missing_data_is_named():
    summary = run(keep="summary")
    assert len(ej.plot.regret(summary).lines) == 2
    with pytest.raises(ej.InputError, match="summary"):
        ej.plot.spread(summary)
    with pytest.raises(ej.InputError, match="two agents"):
        ej.plot.differences(run().isel(agent=0))
    with pytest.raises(ej.InputError, match="Did you mean '_hidden'"):
        ej.plot.differences(run(), baseline="hidden")
