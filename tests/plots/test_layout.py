"""Labels stay whole and apart however long the names are, and plots go on the user's own axes."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from gcstan.errors import ModelError
from tests.plots.looking import misplaced, strip
from tests.results.made import GRAPH, REGIONS, made_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::gcstan.GcstanWarning")

X, Z = "annual_mean_concentration_of_fine_particles", "share_of_households_without_a_car"
KIND, COUNT = "kind_of_treatment_that_was_given", "admissions_to_hospital_for_respiratory_disease"
NAMES = tuple(f"Metropolitan Borough of Somewhere upon Sea {i}" for i in range(9))
SHAPES = strip(NAMES)


@pytest.fixture(scope="module")
def wordy():
    data = table(120).replace({"region": dict(zip(REGIONS, NAMES, strict=True))})
    data["kind"] = "a rather long description of treatment " + data["kind"]
    data = data.assign(z=data["z"] * 1e5).rename(columns={"x": X, "z": Z, "kind": KIND, "y": COUNT})
    terms = f"{KIND} + s({X}, k=5, by={KIND}) + te({X}, {Z}, k=4) + mrf(region) + spacetime(region, year)"
    formula = f"{COUNT} ~ {terms} + offset(log(exposure))"
    return made_fit(formula, data, graph=replace(GRAPH, ids=NAMES), draws=60)


@pytest.fixture(scope="module")
def fit():
    return made_fit(draws=100)


@pytest.mark.parametrize(
    ("what", "options"),
    [
        *((name, {}) for name in ("effects", "coefficients", "risk", "exceedance", "priors", "trends")),
        *(
            (name, {})
            for name in ("rootogram", "predicted", "residuals", "selection", "convergence", KIND, Z)
        ),
        ("smoothing", {"shapes": SHAPES}),
        ("risk", {"by": ["region", "year"], "shapes": SHAPES}),
        ("residuals", {"against": KIND}),
        (X, {"by": KIND, "at": {Z: 1e7}}),
    ],
)
def test_no_label_is_clipped_or_overlaps(wordy, what, options):
    assert not misplaced(wordy.plot(what, **options))


def test_faults_of_layout_are_seen(wordy):
    figure = wordy.plot(KIND)
    figure.set_layout_engine("constrained")
    assert misplaced(figure)


@pytest.mark.parametrize(
    "what",
    [
        *("s(x)", "1|clinic", "mrf(region)", "x", "kind", "coefficients", "risk", "exceedance", "smoothing"),
        *("trends", "residuals", "qq", "rootogram", "predicted", "pit"),
    ],
)
def test_a_plot_goes_on_the_axes_given(fit, what):
    figure = Figure()
    other, axes = figure.subfigures(2)[1].subplots(1, 2)
    assert fit.plot(what, ax=axes) is figure
    assert axes.has_data()
    assert not other.has_data()
    assert len(figure.axes) == 2


def test_several_panels_take_as_many_axes(fit):
    grid = Figure().subplots(1, 2)
    fit.plot("pit", ax=grid)
    assert all(axes.has_data() for axes in grid)
    with pytest.raises(ModelError, match="has 5 panels, and ax= has 1"):
        fit.plot(ax=grid[0])
    with pytest.raises(ModelError, match="takes Matplotlib's Axes"):
        fit.plot("x", ax=Figure())


def test_a_band_holds_the_probability_asked_for(fit):
    band, effect = fit.plot("s(x)", prob=0.5).axes[0].collections[0], fit.effect("s(x)", prob=0.5)
    assert set(band.get_paths()[0].vertices[:, 1]) == {*effect["q25"], *effect["q75"]}
    ends = np.array(fit.plot("coefficients", prob=0.5).axes[0].collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, fit.summary(prob=0.5).iloc[1:4][["q25", "q75"]])
    for what in ("x", "risk", "smoothing", "trends", "residuals", "qq", "rootogram", "predicted", "pit"):
        with pytest.raises(ModelError, match="prob must lie between 0 and 1"):
            fit.plot(what, prob=95)
