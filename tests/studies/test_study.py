import json
import os
import signal
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gcstan
from gcstan import GcstanWarning, Scenario, Study
from gcstan.errors import DataError, FormulaError, ModelError
from gcstan.studies.fingerprint import definition, fingerprint
from gcstan.studies.journal import open_journal

PRIORS = {"alpha": ["PCDispersion(1)", "Gamma(100, 100)"]}
QUIET = {"progress": False}
SERIAL = {"workers": 1, "progress": False}


def simulate(rng, alpha=2.0):
    x = rng.uniform(-3, 3, 150)
    return pd.DataFrame({"x": x, "y": gcstan.gammacount.rvs(alpha, np.exp(1.5 + 0.3 * x), random_state=rng)})


LINE = Scenario("y ~ x", simulate, truth={"alpha": 2, "x": 0.3})
CURVE = Scenario("y ~ s(x, k=8)", simulate, truth={"s(x)": "0.3 * x"})
STUDY = Study({"line": LINE, "curve": CURVE}, replications=3, priors=PRIORS, method="laplace", draws=2000)


@pytest.fixture(scope="module")
def table():
    return STUDY.run(**SERIAL)


def logged(log, stop_at, stop, fit, data):
    """A measure that notes each fit, and stops its process the first time that a given one comes by."""
    name = f"{len(fit.terms)}-{data['x'].iloc[0]}-{fit.specification.dispersion.prior!r}"
    first = name not in log.read_text()
    with log.open("a") as file:
        file.write(name + "\n")
    if first and name.startswith(stop_at):
        os.kill(os.getpid(), stop)
    return {}


def stopping(tmp_path, stop):
    """The study, stopped in the first fit of the line's second replication; and how often each fit ran."""
    log = tmp_path / "log"
    log.touch()
    x = simulate(np.random.default_rng([1, 2, 0]))["x"].iloc[0]
    study = replace(STUDY, measure=partial(logged, log, f"0-{x}-PC", stop))
    return study, lambda: sorted(Counter(log.read_text().splitlines()).values())


def test_the_table_has_one_row_a_fit_and_scores_it(table):
    assert table[["scenario", "replication"]].to_numpy().tolist() == [
        [name, replication] for name in ("line", "curve") for replication in (1, 1, 2, 2, 3, 3)
    ]
    assert set(table["failure"]) == set(table["problems"]) == {""}
    line = table[table["scenario"] == "line"]
    np.testing.assert_allclose(line["x.error"], line["x"] - 0.3)
    assert line["alpha.covered"].tolist()[1::2] == [0, 0, 0]
    assert line["x"].nunique() == 6
    assert table["s(x).mse"].dropna().between(0, 0.01).sum() == 6


def test_shared_integration_agrees_with_separate_fits(table):
    data = simulate(np.random.default_rng([1, 1, 0]))
    for _, row in table[(table["scenario"] == "curve") & (table["replication"] == 1)].iterrows():
        priors = {"alpha": row["prior(alpha)"]}
        fit = gcstan.fit(CURVE.formula, data, priors=priors, method="laplace", seed=5, progress=False)
        for label, own in fit.summary().iterrows():
            assert row[label] == pytest.approx(own["mean"], abs=0.15 * own["sd"])
        assert row["dic"] == pytest.approx(fit.criteria()["dic"], abs=0.5)
        link = fit.predict(kind="link")["mean"]
        assert row["s(x).mse"] == pytest.approx(np.var(link - 0.3 * data["x"]), rel=0.2)


def test_a_row_depends_on_its_own_task_alone(table):
    smaller = replace(STUDY, scenarios={"curve": CURVE}, replications=2).run(**SERIAL)
    assert_frame_equal(smaller, table.iloc[6:10][smaller.columns].reset_index(drop=True), check_exact=True)
    other = replace(STUDY, scenarios={"curve": CURVE}, replications=1, seed=2).run(**SERIAL)
    assert not set(other["alpha"]) & set(table["alpha"])


@pytest.mark.parametrize("where", ["processes", "dask"])
def test_workers_give_the_same_table_though_one_is_killed(where, table, tmp_path, request):
    study, runs = stopping(tmp_path, signal.SIGKILL)
    place = {"workers": 2}
    if where == "dask":
        place = {"cluster": request.getfixturevalue("dask_cluster").scheduler_address}
    assert_frame_equal(study.run(tmp_path / "results", **place, **QUIET), table, check_exact=True)
    assert len((tmp_path / "results").read_text().splitlines()) == 6
    # Dask also redoes a task whose result was still on the worker when it died.
    assert runs() == [1] * 11 + [2] or (where == "dask" and runs() == [1] * 9 + [2] * 3)


def test_an_interrupted_study_resumes_and_repeats_nothing(table, tmp_path):
    study, runs = stopping(tmp_path, signal.SIGUSR1)
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            study.run(tmp_path / "results", **SERIAL)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert len((tmp_path / "results").read_text().splitlines()) == 2
    for _ in range(2):
        assert_frame_equal(study.run(tmp_path / "results", **SERIAL), table, check_exact=True)
    assert runs() == [1] * 11 + [2]


@pytest.fixture
def begun(tmp_path):
    """A small study with a measure, and the file of its first two replications."""
    study = Study({"line": LINE}, replications=2, method="laplace", measure=above(0.3))
    study.run(tmp_path / "results", **SERIAL)
    return study, tmp_path / "results"


def above(limit):
    return lambda fit, data: {"above": np.mean(fit.parameter_draws()["x"] > limit)}


@pytest.mark.parametrize("tail", [b"", b"{", b'{"gcstan_study": "1f', b"\0\0\0"])
def test_a_torn_last_line_is_run_again(begun, tail):
    study, path = begun
    whole = path.read_bytes()
    path.write_bytes(whole.splitlines(keepends=True)[0] + tail)
    study.run(path, **SERIAL)
    assert path.read_bytes() == whole


def test_a_study_can_grow(begun):
    study, path = begun
    whole = path.read_bytes()
    larger = replace(study, scenarios={"line": LINE, "again": LINE}, replications=3, measure=above(0.3))
    assert len(larger.run(path, **SERIAL)) == len(path.read_bytes().splitlines()) == 6
    assert path.read_bytes().startswith(whole)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 2},
        {"draws": 100},
        {"method": "nuts"},
        {"priors": PRIORS},
        {"measure": above(0.4)},
        {"scenarios": {"line": replace(LINE, link="rate")}},
        {"scenarios": {"renamed": LINE}},
        {"scenarios": {"line": replace(LINE, formula="y ~ x + I(x**2)")}},
        {"scenarios": {"line": replace(LINE, truth={"x": 0.4})}},
        {"scenarios": {"line": replace(LINE, priors={"x": "Normal(0, 1)"})}},
        {"scenarios": {"line": replace(LINE, simulate=partial(simulate, alpha=2.5))}},
    ],
)
def test_a_changed_study_is_refused(begun, change):
    study, path = begun
    whole = path.read_bytes()
    with pytest.raises(DataError, match="another study"):
        replace(study, **change).run(path, **SERIAL)
    assert path.read_bytes() == whole


@pytest.mark.parametrize(
    "source",
    [
        "measure = lambda fit, data: {'a': 7}",
        "LIMIT = np.array([7])\nmeasure = lambda fit, data: {'a': LIMIT}",
        "def helper(): return helper and 7\nmeasure = lambda fit, data: {'a': helper()}",
        "measure = lambda fit, data, limit={'a', 7}: {'a': limit}",
        "measure = partial(lambda limit, fit, data: {'a': limit}, 7)",
        "class M:\n def __call__(self, fit, data): return {'a': self.a}\nmeasure = M()\nmeasure.a = 7",
    ],
)
def test_a_measure_is_known_by_its_code_and_values_but_not_its_place(source):
    def mark(text):
        names = {"np": np, "partial": partial}
        exec(text, names)
        return fingerprint(definition(names["measure"]))

    assert mark(source) == mark(f"\n\n{source}") != mark(source.replace("7", "8"))


@pytest.mark.parametrize("content", [b"x,y\n1,2\n", b"no newline", b"\0binary", b"[1]\n", b'{"a": 1}\n'])
def test_another_file_is_left_alone(content, tmp_path):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(DataError, match="not a study's results"):
        STUDY.run(tmp_path / "mine", **SERIAL)
    assert (tmp_path / "mine").read_bytes() == content


def test_results_with_other_lines_are_left_alone(begun, tmp_path):
    study, path = begun
    content = path.read_bytes().splitlines(keepends=True)[0] + b"A note\n"
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(DataError, match="Line 2"):
        study.run(tmp_path / "mine", **SERIAL)
    assert (tmp_path / "mine").read_bytes() == content


def test_two_runs_cannot_share_a_file(tmp_path):
    with open_journal(tmp_path / "results"), pytest.raises(DataError, match="Another run"):
        STUDY.run(tmp_path / "results", **SERIAL)


def test_failures_are_rows_and_can_be_retried(tmp_path):
    def measure(fit, data):
        if "Gamma" in repr(fit.specification.dispersion.prior) and not (tmp_path / "mended").exists():
            raise OSError("disk away")
        return {"total": data["y"].sum()}

    study = replace(STUDY, scenarios={"line": LINE}, replications=1, measure=measure)
    for _ in range(2):
        with pytest.warns(GcstanWarning, match="1 of 2 fits failed.*disk away"):
            assert study.run(tmp_path / "results", **SERIAL)["failure"].tolist() == ["", "OSError: disk away"]
        (tmp_path / "mended").touch()
    assert study.run(tmp_path / "results", retry_failed=True, **SERIAL)["total"].notna().all()
    assert json.loads((tmp_path / "results").read_text().splitlines()[-1])["rows"][1]["failure"] == ""


def test_data_that_cannot_be_fitted_by_chance_are_a_failed_row():
    sparse = Scenario("y ~ 1", lambda rng: pd.DataFrame({"y": rng.poisson(0.03, 20)}), family="poisson")
    with pytest.warns(GcstanWarning):
        table = Study({"sparse": sparse}, replications=8, method="laplace").run(**SERIAL)
    empty = [not sparse.simulate(np.random.default_rng([1, r, 0]))["y"].any() for r in range(1, 9)]
    assert 0 < sum(empty) < 8
    assert table["failure"].str.startswith("DataError").tolist() == empty


@pytest.mark.parametrize(
    ("scenario", "error", "cause"),
    [
        (replace(LINE, formula="y ~ z", truth={}), DataError, "'z'"),
        (replace(LINE, formula="y ~ (x"), FormulaError, "Scenario 'bad'"),
        (replace(LINE, truth={"slope": 1}), ModelError, "truth for 'slope'"),
        (replace(LINE, family="poisson", truth={}), ModelError, "no parameter 'alpha'"),
        (replace(LINE, simulate=lambda rng: simulate(np.random.default_rng())), ModelError, "randomness"),
        (replace(LINE, simulate=lambda rng: {"y": [1]}), ModelError, "DataFrame"),
    ],
)
def test_mistakes_show_before_any_fit(scenario, error, cause, tmp_path):
    with pytest.raises(error, match=cause):
        replace(STUDY, scenarios={"good": LINE, "bad": scenario}).run(tmp_path / "results", **SERIAL)
    assert not (tmp_path / "results").exists()


@pytest.mark.long
def test_dask_workers_with_an_empty_cache_compile_once_and_agree_with_a_serial_run(
    tmp_path, monkeypatch, request
):
    from gcstan.toolchain.cache import list_cache
    from gcstan.toolchain.cmdstan import require_cmdstan

    monkeypatch.setenv("CMDSTAN", str(require_cmdstan().home))
    monkeypatch.setenv("GCSTAN_CACHE", str(tmp_path))
    study = Study({"line": LINE}, replications=4)
    table = study.run(cluster=request.getfixturevalue("dask_cluster"), **QUIET)
    assert set(table["failure"]) == {""}
    assert len(list_cache()) == 1
    assert_frame_equal(study.run(**SERIAL), table, check_exact=True)
    assert_frame_equal(study.run(workers=2, **QUIET), table, check_exact=True)
