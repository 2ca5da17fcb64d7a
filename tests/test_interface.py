"""The public names, as docs/api.md lists them, and what they do with names that Stan reserves."""

import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gcstan

REFERENCE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("owner", [gcstan, gcstan.priors, gcstan.Model, gcstan.Fit, gcstan.gammacount])
def test_the_reference_lists_every_public_name(owner):
    names = getattr(owner, "__all__", [name for name in dir(owner) if not name.startswith("_")])
    assert not [name for name in names if not re.search(rf"[`.]{name}\b", REFERENCE)]


@pytest.mark.parametrize(
    ("prefix", "owner"), [("gcstan", gcstan), ("model", gcstan.Model), ("fit", gcstan.Fit)]
)
def test_the_arguments_in_the_reference_exist(prefix, owner):
    calls = re.findall(rf"`{prefix}\.(\w+)\((.*?)\)`", REFERENCE)
    assert calls
    for name, arguments in calls:
        listed = re.findall(r"(?:^|, )\**(\w+)", arguments)
        assert set(listed) <= set(inspect.signature(getattr(owner, name)).parameters), name


def test_names_and_levels_never_reach_the_program():
    rng = np.random.default_rng(0)
    plain = pd.DataFrame(rng.uniform(1, 2, (30, 4)), columns=list("pqrt"))
    plain = plain.assign(g=np.resize(["u", "v"], 30), y=rng.poisson(3, 30))
    names = {"p": "reject", "q": "N", "r": "alpha", "t": "offset", "g": "b"}
    awkward = plain.rename(columns=names).replace({"b": {"v": "?"}})
    first = gcstan.Model("y ~ p + s(q) + r + g + offset(log(t))", plain)
    second = gcstan.Model("y ~ reject + s(N) + alpha + b + offset(log(offset))", awkward)
    assert first.stan_code == second.stan_code
    assert first.sampler_code == second.sampler_code
