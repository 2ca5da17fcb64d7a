import datetime
import json
import os
import subprocess
import sys
from dataclasses import fields
from pathlib import PurePosixPath

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import sparse

from gcstan import load, priors
from gcstan.errors import DataError, ModelError
from gcstan.record import Record
from gcstan.results.storage import FORMAT_VERSION
from gcstan.saved.codec import decode, encode
from gcstan.saved.pools import PoolWriter
from tests.results.made import made_fit, table


def assert_same(one, other):
    if isinstance(one, Record):
        assert type(one) is type(other)
        for field in fields(one):
            assert_same(getattr(one, field.name), getattr(other, field.name))
    elif isinstance(one, dict):
        assert isinstance(other, dict)
        assert_same(tuple(one.items()), tuple(other.items()))
    elif isinstance(one, tuple):
        assert isinstance(other, tuple)
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    elif isinstance(one, pd.DataFrame):
        pd.testing.assert_frame_equal(one, other, check_exact=True, check_freq=False)
    elif sparse.issparse(one):
        assert_same(one.toarray(), other.toarray())
    else:
        np.testing.assert_array_equal(one, other, strict=True)


def round_trip(value):
    writer = PoolWriter()
    return decode(json.loads(json.dumps(encode(value, writer), allow_nan=False)), writer.pools())


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "my fit (1).nc"
    fit.save(path)
    return path


PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
ARRAYS = npst.arrays(
    st.sampled_from(["?", "i4", "i8", "f4", "f8", "M8[s]"]), npst.array_shapes(min_dims=0, min_side=0)
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.recursive(
        PLAIN | ARRAYS,
        lambda inner: st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
        max_leaves=6,
    )
)
def test_plain_data_survives(value):
    assert_same(value, round_trip(value))


DAYS = pd.date_range("2020-03-28", periods=3)
ZONED = DAYS.tz_localize("Europe/Berlin")
# Three distinct values of each type.
TYPED = [
    *(pd.Index([3, 1, 2], dtype) for dtype in ("i1", "u8", "i8", "f4", "f8", "Int16", "UInt64", "Float32")),
    *(pd.Index(["01", "a/b", "é"], dtype) for dtype in ("str", "string", object, pd.ArrowDtype(pa.string()))),
    pd.Index([1j, 2, 3]),
    pd.Index([2**62 + 1, 1, 2], "int64[pyarrow]"),
    pd.Index(["1.50", "2", "3"], "string[pyarrow]").astype(pd.ArrowDtype(pa.decimal128(5, 2))),
    pd.Index(["b", "a", "c"], pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    pd.Index(DAYS.date, "date32[pyarrow]"),
    pd.Index(ZONED, pd.ArrowDtype(pa.timestamp("us", "Europe/Berlin"))),
    pd.Index(DAYS.date),
    *(DAYS.as_unit(unit) for unit in ("s", "ns")),
    pd.DatetimeIndex(np.array(["1066-10-14", "1500-01-01", "2500-01-01"], "M8[s]")),
    ZONED,
    ZONED.as_unit("ns").tz_convert("UTC"),
    ZONED.tz_convert(datetime.timezone(datetime.timedelta(hours=5.5))),
    DAYS - DAYS[1],
    *(pd.period_range("2020-01", periods=3, freq=freq) for freq in ("M", "Q-MAR", "W", "2D", "Y", "h")),
    pd.interval_range(0, 3),
    pd.interval_range(0.5, 3.5, closed="left"),
    pd.interval_range(ZONED[0], periods=3),
    pd.Index([(1, "a"), (1, "b"), (2, ("c", 3))], tupleize_cols=False),
    pd.Index([1, "total", 2.5]),
]
SCALARS = st.one_of(
    PLAIN,
    st.binary(),
    st.dates(),
    st.times(),
    st.datetimes(),
    st.uuids(),
    st.decimals(allow_nan=False),
    st.sampled_from(["a\0b", "\udc80", pd.NA, pd.NaT, *(values[0] for values in TYPED)]),
)
LABELS = SCALARS | st.tuples(SCALARS, SCALARS)
NAMES = st.sampled_from([None, "x", "y", "row", "", 0, 1.5, ("a", 1), DAYS[0]])
ROWS = 9


@st.composite
def typed(draw, gaps):
    values = draw(st.sampled_from(TYPED))
    if draw(st.booleans()):
        values = pd.CategoricalIndex(pd.Categorical.from_codes([2, 0, 1], values, draw(st.booleans())))
    positions = [0, 1, 2] * 2 + [0, 1, -1 if gaps and draw(st.booleans()) else 2]
    return pd.Index(pd.Series(values).reindex(positions), tupleize_cols=False)


@st.composite
def indexes(draw):
    mixed = st.lists(LABELS, min_size=ROWS, max_size=ROWS).map(
        lambda x: pd.Index(x, object, tupleize_cols=False)
    )
    if draw(st.booleans()):
        levels = draw(st.lists(typed(gaps=True), min_size=1, max_size=3))
        return pd.MultiIndex.from_arrays(levels, names=[draw(NAMES) for _ in levels])
    return draw(typed(gaps=True) | mixed | st.just(pd.RangeIndex(20, 2, -2))).set_names([draw(NAMES)])


@pytest.mark.parametrize("values", TYPED, ids=lambda values: str(values.dtype))
def test_each_type_survives_as_column_categories_and_index(values):
    frame = pd.DataFrame({"plain": values, "categories": pd.Categorical.from_codes([2, -1, 0], values)})
    for index in (values, pd.Index(frame["categories"]), pd.MultiIndex.from_arrays([values, values])):
        assert_same(frame.set_axis(index), round_trip(frame.set_axis(index)))


@pytest.mark.filterwarnings("ignore::gcstan.errors.GcstanWarning")
@settings(derandomize=True, deadline=None, max_examples=40)
@given(typed(gaps=False), indexes(), st.sampled_from(["C(v)", "(1|v)", "v"]))
def test_any_table_that_fits_saves_and_loads(tmp_path_factory, column, index, term):
    data = pd.DataFrame({"y": [3, 1, 4, 1, 5, 9, 2, 6, 5], "v": column}).set_axis(index)
    try:
        fit = made_fit(f"y ~ {term}", data, draws=4, family="poisson")
    except DataError:
        reject()
    path = tmp_path_factory.mktemp("table") / "fit.nc"
    fit.save(path)
    again = load(path)
    assert_same(fit.specification, again.specification)
    np.testing.assert_array_equal(again.predict(data), fit.predict(data))
    az.from_netcdf(path).close()


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["1066-10-14", "NaT", "2500-01-01"], "M8[s]"),
        np.array(["1700-01-01T00:00:00.000000001", "2020", "2250"], "M8[ns]"),
        np.array(["\udc80", "a\0b", ""], object),
    ],
)
def test_row_labels_that_netcdf_cannot_hold_are_kept(labels, tmp_path):
    data = pd.DataFrame({"y": [1, 2, 4]}, pd.Index(labels, labels.dtype))
    made_fit("y ~ 1", data, draws=4, family="poisson").save(tmp_path / "fit.nc")
    assert_same(data, load(tmp_path / "fit.nc").specification.data)
    with az.from_netcdf(tmp_path / "fit.nc") as tree:
        assert tree.observed_data["y"].to_numpy().tolist() == [1, 2, 4]


@pytest.mark.parametrize("zone", [tz.tzlocal(), tz.gettz("Europe/Berlin"), tz.tzstr("AAA3BBB"), tz.tzutc()])
def test_times_in_any_zone_keep_their_moments(zone):
    frame = pd.DataFrame({"y": [1, 2, 3]}, ZONED.tz_convert(zone))
    assert list(round_trip(frame).index) == list(ZONED)


def test_a_label_of_any_other_class_is_kept_as_text():
    frame = pd.DataFrame({"y": [1, 2]}, [PurePosixPath("a/b"), frozenset([1])])
    assert list(round_trip(frame).index) == ["a/b", "frozenset({1})"]


def test_a_loaded_fit_equals_the_saved_one(fit, saved):
    again = load(saved)
    assert_same(fit.specification, again.specification)
    assert_same(fit.draws, again.draws)
    assert [path.name for path in saved.parent.iterdir()] == [saved.name]


def test_arviz_opens_it(fit, saved):
    with az.from_netcdf(saved) as tree:
        assert tree.posterior.to_dataset().equals(fit.idata.posterior.to_dataset())


def test_another_process_predicts_the_same_without_cmdstan(fit, data, saved, tmp_path):
    new = data.assign(clinic="new", year=2010).reset_index(drop=True)
    new.to_csv(tmp_path / "new.csv", index=False)
    script = (
        "import sys; sys.modules['cmdstanpy'] = None; import gcstan;"
        "print(gcstan.load(sys.argv[1]).predict(sys.argv[2], 'count').to_numpy().tolist())"
    )
    command = [sys.executable, "-c", script, saved, tmp_path / "new.csv"]
    printed = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PATH": ""}).stdout
    np.testing.assert_allclose(json.loads(printed), fit.predict(new, "count"))


def test_draws_are_stored_once(tmp_path):
    fit = made_fit("y ~ (1|obs)", table(400).assign(obs=np.arange(400)), draws=1000)
    fit.save(tmp_path / "fit.nc")
    assert (tmp_path / "fit.nc").stat().st_size < 1.15 * fit.draws.coefficients.nbytes


def test_bad_files_get_a_clear_message(fit, saved, tmp_path):
    whole, path = saved.read_bytes(), tmp_path / "bad.nc"

    def refused(content, words):
        if content is not None:
            path.write_bytes(content)
        with pytest.raises(DataError, match=words):
            load(path)

    refused(None, "No such file")
    refused(b"region,cases\n1,2\n", "not a saved gcstan fit")
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        refused(whole[:length], "truncated or damaged")
    flipped = bytearray(whole)
    flipped[whole.index(fit.draws.hyperparameters.tobytes()[:32])] ^= 1
    refused(flipped, "truncated or damaged")
    refused(whole.replace(b'"fixed_effects"', b'"subprocess.ru"'), "truncated or damaged")
    refused(fit.idata.to_netcdf(engine="h5netcdf"), "not a saved gcstan fit")
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["gcstan_format"] = FORMAT_VERSION + 1
    refused(None, f"newer gcstan, in format {FORMAT_VERSION + 1}.*upgrade")


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"kind": "s"', '"kind": "gp"', "the kind 'gp'"),
        ('"kind": "PCScale"', '"kind": "os.system"', "the kind 'os.system'"),
        ('"kind": "s"', '"kind": "s", "shared": true', "'s' that differs in 'shared'"),
        ('"cyclic": false, ', "", "'bspline' that differs in 'cyclic'"),
        ('"gammacount"', '"discreteweibull"', "the family 'discreteweibull'"),
        ('"link": "mean"', '"link": "median"', "'median'"),
        ('"text": "z"', '"text": "open(z)"', r"the expression 'open\(z\)'"),
        ('"kind": "text"', '"kind": "runs"', "a column of the kind 'runs'"),
    ],
)
def test_a_file_from_another_version_is_not_called_damaged(saved, tmp_path, old, new, named):
    path = tmp_path / "other.nc"
    path.write_bytes(saved.read_bytes())
    with h5py.File(path, "r+") as file:
        manifest = file["gcstan"].pop("manifest")[...].tobytes().replace(old.encode(), new.encode())
        file["gcstan/manifest"] = np.frombuffer(manifest, np.uint8)
        file.attrs["gcstan_version"] = "7.1"
    with pytest.raises(DataError, match=f"{named}.* does not know. It was saved by version 7.1"):
        load(path)


def test_a_users_prior_is_refused_by_name_and_takes_no_other_priors_place(saved, tmp_path):
    class Normal(priors.Normal):
        pass

    fit = made_fit("y ~ x", priors={"x": Normal(0, 1)})
    with pytest.raises(ModelError, match=r"cannot be saved.*<locals>\.Normal is not gcstan's own"):
        fit.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())
    assert type(load(saved).specification.predictors[0].linear.priors[0]) is priors.Normal


def test_a_failed_save_keeps_the_old_file(fit, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "fit.nc"
    fit.save(path)
    old = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(DataError, match="No space left"):
        fit.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == old


def test_saving_keeps_links_and_permissions(fit, tmp_path):
    path, link = tmp_path / "fit.nc", tmp_path / "latest.nc"
    path.touch(mode=0o600)
    link.symlink_to(path)
    fit.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert load(path).terms == fit.terms
