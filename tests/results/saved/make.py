"""Write small saved fits that hold every kind of the schema between them, and the figures they must give.

    python -m tests.results.saved.make

Run it when the schema grows. It writes only the fits that are missing, so add a fit for each new kind.
A released version's files are never written again.
"""

import json
from dataclasses import fields, replace
from pathlib import Path

import geopandas
import numpy as np
import shapely

import gcstan
from gcstan.record import Record
from gcstan.results.storage import FORMAT_VERSION
from gcstan.saved.codec import kind_of
from gcstan.saved.schema import KINDS
from tests.results.made import REGIONS, made_fit, table
from tests.results.saved.release import source

FOLDER = Path(__file__).parent


def figures(fit):
    """What a loaded fit must give. None of it depends on NumPy's random streams."""
    spec = fit.specification
    values = fit.draws.hyperparameters[0, 0]
    found = {
        "summary": fit.summary().iloc[:, :5],
        "fitted": fit.predict(kind="link")["mean"],
        "new": fit.predict(spec.data.iloc[::-7]),
        "waic": fit.pointwise()["waic"].dropna(),
        "priors": [h.prior.logpdf(value) for h, value in zip(spec.hyperparameters, values, strict=True)],
        "determinants": [block.covariance.log_determinant(values[own]) for block, _, own in spec.blocks],
        **{label: fit.effect(label)["mean"].head(5) for label in fit.terms},
    }
    return {"labels": list(fit.summary().index)} | {k: np.asarray(v).tolist() for k, v in found.items()}


def kinds_in(value):
    if isinstance(value, Record):
        return {kind_of(value)} | kinds_in(tuple(getattr(value, f.name) for f in fields(value)))
    items = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
    return set().union(*map(kinds_in, items))


def uncovered(fits):
    """The kinds of the schema that none of these fits holds."""
    held = tuple((fit.specification, replace(fit.draws, coefficients=None)) for fit in fits)
    return KINDS.keys() - kinds_in(held)


def make_fits():
    data = table(42).assign(limit=40, censored=np.resize(["none", "none", "left"], 42))
    data["y"] = data["y"].mask(data.index == 100)
    squares = geopandas.GeoDataFrame(
        {"region": REGIONS}, geometry=[shapely.box(i, 0, i + 1, 1) for i in range(9)]
    )
    stats = {"diverging": np.zeros((2, 6))}
    fits = {
        "terms": made_fit(
            "y ~ kind + poly(z, 2) + s(x, k=5, by=n) + te(x, z, k=4) + mrf(region, model='bym2') + rw1(year)"
            " + ar1(year) + seasonal(year, period=3) + spacetime(region, year) + (1 + x|clinic)"
            " + offset(log(exposure))",
            data,
            draws=12,
            graph=squares,
            priors={
                "kind[T.b]": "StudentT(3, 0, 1)",
                "sd(mrf(region))": "HalfCauchy(1)",
                "sd(rw1(year))": "HalfNormal(1)",
                "sd(ar1(year))": "GammaPrecision(1, 0.01)",
                "sd(seasonal(year))": "UniformPrecision(1, 1000)",
                "rho(ar1(year))": "SignedBeta(2, 2)",
            },
            fields={"sample_stats": stats, "facts": {"stan_code": "model {}"}},
        ),
        "wrappers": made_fit(
            "y | weights(n) + trunc(ub=limit) + cens(censored) ~ z + mrf(region, model='bym2')",
            data,
            draws=12,
            family="hurdle_negbinomial",
            dispersion="~ x",
            zero="~ (1|clinic)",
            priors={"mix(mrf(region))": "Beta(1, 1)"},
        ),
        "times": made_fit(
            "y ~ z:flag + band + s(skewed, k=6) + s(day, k=4, by=flag) + rw1(month) + rw1(hour)"
            " + ar1(midnight)",
            source().set_index(["quarter", "clinic"]),
            draws=12,
        ),
        "coding": made_fit(
            "y ~ C(kind, contr.sum) + I(kind == 'a') + bs(x, 4) + ns(z, 2) + cr(year, 3)", data, draws=12
        ),
        "rate": made_fit("y ~ x + offset(log(exposure))", data, draws=12, link="rate"),
        "compoisson": made_fit("y ~ x", data, draws=12, family="zero_inflated_compoisson", dispersion="~ z"),
        "negbinomial1": made_fit("y | cens(censored) ~ x", data, draws=12, family="negbinomial1"),
        "laplace": gcstan.fit(
            "y ~ z", data, priors={"alpha": "Gamma(2, 1)"}, method="laplace", draws=12, seed=1, progress=False
        ),
    }
    for name in ("NCG", "Horseshoe", "Lasso", "AdaptiveLasso", "ElasticNet"):
        options = {"method": "gibbs", "chains": 2, "draws": 6, "warmup": 10, "seed": 1, "progress": False}
        priors = {"slopes": f"{name}()"}
        fits[name.lower()] = gcstan.fit(
            "y ~ x + z", data.head(10), family="jittered", priors=priors, **options
        )
    return fits


def main():
    fits = make_fits()
    if missing := uncovered(fits.values()):
        raise SystemExit(f"No fit holds these records: {sorted(missing)}")
    stored = FOLDER / f"format{FORMAT_VERSION}.json"
    known = json.loads(stored.read_text()) if stored.exists() else {}
    for name, fit in fits.items():
        if not (path := FOLDER / f"format{FORMAT_VERSION}-{name}.nc").exists():
            fit.save(path)
            known[name] = figures(fit)
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in known.items())
    stored.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
