"""Files of every format version stay readable. saved/make.py wrote them."""

import json

import numpy as np
import pytest

import gcstan
from gcstan.formula.build import describe
from gcstan.results.storage import FORMAT_VERSION
from tests.results.saved.make import FOLDER, figures, uncovered

CASES = [
    pytest.param(FOLDER / f"format{version}-{name}.nc", expected, id=f"{version}-{name}")
    for version in range(1, FORMAT_VERSION + 1)
    for name, expected in json.loads((FOLDER / f"format{version}.json").read_text()).items()
]


@pytest.mark.parametrize(("path", "expected"), CASES)
def test_a_stored_fit_gives_its_stored_figures(path, expected):
    fit = gcstan.load(path)
    found = figures(fit)
    assert found.keys() == expected.keys()
    assert found.pop("labels") == expected["labels"]
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-5, atol=1e-5, err_msg=name)
    assert "Intercept" in describe(fit.specification)
    assert "Intercept" in repr(fit)


def test_the_stored_fits_hold_every_kind_of_record():
    assert not uncovered(map(gcstan.load, FOLDER.glob(f"format{FORMAT_VERSION}-*.nc")))
