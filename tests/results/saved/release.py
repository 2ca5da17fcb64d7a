"""Write format 1 fits of what has changed meaning since, and the figures that release 0.1.0 gives for them.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/results/saved/release.py

It writes only the fits that are missing.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gcstan
from tests.results.made import made_fit, table

FOLDER = Path(__file__).parent
FIGURES = FOLDER / "format1-release.json"
ROWS = 36


def source():
    data, steps = table(ROWS).reset_index(drop=True), np.arange(ROWS)
    return data.assign(
        flag=steps % 4 == 0,
        day=pd.date_range("2020-01-06", periods=ROWS, freq="W-MON"),
        month=pd.date_range("2018-01-01", periods=ROWS, freq="MS"),
        # Both cross a change of the clocks.
        hour=pd.date_range("2021-10-30 12:00", periods=ROWS, freq="h", tz="Europe/Berlin"),
        midnight=pd.date_range("2021-03-01", periods=ROWS, freq="D", tz="America/New_York"),
        quarter=pd.period_range("2020Q1", periods=3, freq="Q")[steps // 12],
        code=202001 + steps % 12 + 100 * (steps // 24),
        skewed=np.exp(3 * data["x"]),
        band=pd.cut(data["x"], [0, 1, 2, 3]),
        w=np.resize([0.5, 1.25, 2.0, 1.0], ROWS),
    )


def models():
    data = source()
    return {
        "logicals": (
            "y ~ z:flag + I(x > 1) + C(I(z > 100)) + kind:{x > 2} + s(x, k=4, by=flag) + (0 + flag|clinic)",
            data,
            {},
        ),
        "dates": ("y ~ I(day > '2020-05-01') + s(day, k=5) + rw1(month) + ar1(code) + quarter", data, {}),
        "zones": (
            "y ~ I(hour >= '2021-10-31') + rw1(hour) + s(midnight, k=5) + ar1(midnight)",
            data.set_axis(pd.Index(data["hour"], name="when")),
            {},
        ),
        "smooths": (
            "y ~ kind + s(skewed, k=6) + s(x, bs='cc', k=5) + rw1(year, cyclic=True) + s(z, k=4, by=kind)",
            data,
            {},
        ),
        "bands": (
            "y ~ band + (1|clinic)",
            data.set_axis(pd.MultiIndex.from_arrays([pd.cut(data["z"], 3).array, data.index])),
            {},
        ),
        "weights": ("y | weights(w) ~ x + offset(log10(exposure)) + offset(n)", data, {}),
        "dot": ("y ~ x + (1|clinic)", data[["y", "x", "z", "clinic"]], {"zero": "~ ."}),
    }


def new_rows(name, fit):
    """Rows as a user would give them, some beyond the fitted ones."""
    if name not in models():
        return fit.specification.data.iloc[::-7]
    new = source().iloc[::-5]
    return new.assign(
        x=new["x"] * 0.9,
        skewed=new["skewed"] * 1.5,
        day=new["day"] + pd.Timedelta(days=10),
    )


def figures(name, fit):
    """None of them depends on NumPy's random streams."""
    found = {
        "summary": fit.summary().iloc[:, :5],
        "criteria": fit.criteria(),
        "fitted": fit.predict()["mean"],
        "new": fit.predict(new_rows(name, fit)),
        "rate": fit.predict(new_rows(name, fit), "rate")["mean"],
        **{label: fit.effect(label)["mean"].head(4) for label in fit.terms},
    }
    labels = [*fit.summary().index, *(str(fit.effect(label).index[1]) for label in fit.terms)]
    return {"labels": labels} | {key: np.asarray(values).tolist() for key, values in found.items()}


def main():
    warnings.simplefilter("ignore")
    lines = []
    for name, (formula, data, options) in models().items():
        family = "zero_inflated_gammacount" if "zero" in options else "gammacount"
        fit, path = made_fit(formula, data, draws=12, family=family, **options), FOLDER / f"format1-{name}.nc"
        if not path.exists():
            fit.save(path)
        # Taken before saving, because the release cannot open all that it writes.
        lines.append((name, figures(name, fit)))
    for name in json.loads((FOLDER / "format1.json").read_text()):
        lines.append((name, figures(name, gcstan.load(FOLDER / f"format1-{name}.nc"))))
    FIGURES.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(each)}' for name, each in lines) + "\n}\n")


if __name__ == "__main__":
    main()
