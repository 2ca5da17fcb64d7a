"""Each public docstring has a worked example, which runs in a scratch folder that holds examples/.

The examples share the names that docs/api.md introduces.
"""

import doctest
import inspect
import shutil
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gcstan

EXAMPLES = Path(__file__).parents[1] / "examples"
OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def public_objects():
    found = {name: getattr(gcstan, name) for name in gcstan.__all__}
    found |= {f"priors.{name}": getattr(gcstan.priors, name) for name in gcstan.priors.__all__}
    owners = {name: found[name] for name in ("Fit", "Graph", "Model", "Scenario", "Study")}
    for owner, kind in (owners | {"gammacount": type(gcstan.gammacount)}).items():
        for name, member in inspect.getmembers(kind):
            described = inspect.isfunction(member) or isinstance(member, property | cached_property)
            if described and member.__doc__ and not name.startswith("_"):
                found[f"{owner}.{name}"] = member
    return found


PUBLIC = public_objects()


@pytest.fixture(scope="module")
def names():
    districts = pd.read_csv(EXAMPLES / "data" / "districts.csv")
    plants = pd.read_csv(EXAMPLES / "data" / "plants.csv")
    formula, graph = "cases ~ s(pollution) + mrf(region) + offset(log(expected))", "districts.geojson"
    model = gcstan.Model(formula, districts, graph=EXAMPLES / "data" / graph)
    return {
        "gcstan": gcstan,
        "np": np,
        "pd": pd,
        "districts": districts,
        "model": model,
        "fit": model.fit("laplace", seed=1),
        "plants": plants,
        "trial": gcstan.fit("pods ~ variety * dose + (1|block)", plants, method="laplace", seed=1),
    }


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")])
def test_the_example_runs(name, names, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, dict(names), name, None, None)
    report = []
    result = doctest.DocTestRunner(optionflags=OPTIONS).run(example, out=report.append)
    assert result.attempted
    assert not result.failed, "".join(report)


def test_every_public_docstring_has_an_example():
    without = [name for name, thing in PUBLIC.items() if ">>>" not in (thing.__doc__ or "")]
    assert not without
