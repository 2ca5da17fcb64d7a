"""Draw the README's picture from the simulated districts: python examples/picture.py"""

from pathlib import Path

import gcstan
from gcstan.plots.canvas import assemble
from gcstan.plots.effects import term_panels
from gcstan.plots.risks import risk_panel

ROOT = Path(__file__).parents[1]

fit = gcstan.fit(
    "cases ~ s(pollution) + mrf(region) + offset(log(expected))",
    ROOT / "examples/data/districts.csv",
    graph=ROOT / "examples/data/districts.geojson",
    method="laplace",
    seed=1,
)
# The panels of fit.plot("s(pollution)") and fit.plot("risk"), side by side.
smooth, _ = fit.specification.terms
outlines = fit.specification.graphs["mrf(region)"].outlines
panels = [*term_panels(fit, (smooth,), {}), risk_panel(fit.relative_risk(), outlines, "total")]
assemble(panels).savefig(ROOT / "docs/images/example.png", dpi=120, metadata={"Software": None})
