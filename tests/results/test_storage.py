import json
import os
import subprocess
import sys
from dataclasses import fields

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import sparse

from gcstan import load
from gcstan.errors import DataError
from gcstan.record import Record
from gcstan.results.codec import Encoder, decode, record_kinds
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
    encoder = Encoder()
    return decode(json.loads(json.dumps(encoder.encode(value))), encoder.pools(), record_kinds())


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


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["01", "a/b", "01"], name="x"),
        pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")]),
        pd.date_range("2020-03-28", periods=3, tz="Europe/Berlin"),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.CategoricalIndex([3, 1, 2], categories=[3, 2, 1]),
        pd.interval_range(0, 3),
    ],
)
def test_tables_keep_their_index_and_types(index):
    frame = pd.DataFrame(
        {"x": [1.5, np.nan, 2], "c": pd.Categorical([2, 1, 2], [2, 1]), "s": list("abc")}, index
    )
    assert_same(frame, round_trip(frame))


def test_a_loaded_fit_equals_the_saved_one(fit, saved):
    again = load(saved)
    assert_same(fit.specification, again.specification)
    assert_same(fit.draws, again.draws)
    assert [path.name for path in saved.parent.iterdir()] == [saved.name]


def test_mixed_row_labels_do_not_lose_the_fit(tmp_path):
    made_fit("y ~ x", table().set_axis([*range(59), "total"])).save(tmp_path / "fit.nc")
    assert list(load(tmp_path / "fit.nc").predict().index[-2:]) == ["58", "total"]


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
    refused(whole.replace(b'"Specification"', b'"subprocess.ru"'), "truncated or damaged")
    refused(fit.idata.to_netcdf(engine="h5netcdf"), "not a saved gcstan fit")
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file.attrs["gcstan_format"] = 2
    refused(None, "newer gcstan, in format 2.*upgrade")


def test_only_records_are_built():
    with pytest.raises(KeyError):
        decode({"record": "os.system", "fields": {"command": "true"}}, {}, record_kinds())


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
