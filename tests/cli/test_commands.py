"""Each command prints what the library returns, and a mistake ends in one short message."""

import csv
import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import gcstan
from gcstan.cli import main
from gcstan.cli.options import labelled_prior
from gcstan.cli.output import print_table
from gcstan.errors import FitError

EXAMPLES = Path(__file__).parents[2] / "examples" / "data"
FORMULA = "cases ~ pollution + mrf(region) + offset(log(expected))"
SIMPLE = (
    "fit",
    "cases ~ pollution + offset(log(expected))",
    "districts.csv",
    "--method",
    "laplace",
    "--seed",
    "1",
)
MAPPED = ("fit", FORMULA, "districts.csv", "--method", "laplace", "--seed", "1", "--draws", "200")
PROGRAM = (sys.executable, "-m", "gcstan")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("saved") / "data")
    model = gcstan.Model(FORMULA, folder / "districts.csv", graph=folder / "districts.graph")
    model.fit("laplace", seed=1, draws=200, progress=False).save(folder / "fit.nc")
    return folder


@pytest.fixture
def run(saved, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(saved, tmp_path / "my files"))
    return lambda *words: Outcome(main(words), *capsys.readouterr())


def test_help_imports_no_numerical_library():
    script = (
        "import sys; from gcstan.cli import main; main(['--help']); main(['fit', '--help']);"
        "print({name.split('.')[0] for name in sys.modules} & {'numpy', 'pandas', 'scipy', 'pyarrow'})"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "sensitivity" in out
    assert "--graph" in out
    assert out.endswith("set()\n")


def test_fit_is_the_library_fit(run):
    status, out, err = run(*MAPPED, "--graph", "districts.graph", "--out", "new.nc", "--format", "csv")
    assert status == 0
    assert out == gcstan.load("fit.nc").summary().to_csv() == gcstan.load("new.nc").summary().to_csv()
    assert "component" in err
    assert str(gcstan.load("fit.nc").verdicts) in err


def test_model_options_arrive(run):
    priors = ("--prior", "sd=HalfNormal(2)", "--prior", "pollution = Normal(mean=0, sd=3)")
    graph = ("--graph", "region=districts.geojson", "--id", "region", "--contiguity", "region=rook")
    status, out, err = run(*MAPPED, "--family", "poisson", *priors, *graph, "--out", "new.nc", "--quiet")
    assert status == 0
    assert "sd(mrf(region))" in out
    assert "Priors" not in err
    edges = len(gcstan.read_graph("districts.geojson", id="region", contiguity="rook").edges)
    described = run("summary", "new.nc", "--model").out
    for part in ("poisson", "HalfNormal(2)", "Normal(0, 3)", f"{edges} edges"):
        assert part in described


def test_a_european_table_gives_the_same_fit(run):
    table = pd.read_csv("districts.csv", dtype={"region": str}).rename(columns={"pollution": "Luft güte"})
    text = "Fälle\r\n\r\n" + table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    Path("Fälle.csv").write_bytes(text.encode("cp1252"))
    formula = FORMULA.replace("pollution", "`Luft güte`")
    out = run("fit", formula, "Fälle.csv", *MAPPED[3:], "--graph", "districts.graph", "--format", "csv").out
    np.testing.assert_array_equal(
        *(
            pd.read_csv(io.StringIO(text), index_col=0)
            for text in (out, run("summary", "fit.nc", "--format", "csv").out)
        )
    )


def test_predicted_rows_come_with_their_own_columns(run):
    Path("new.csv").write_text("town,mean,region,pollution,expected\n=A1,x,7,20,10\n007,y,3,30,10\n")
    header, *rows = csv.reader(io.StringIO(run("predict", "fit.nc", "new.csv", "--format", "csv").out))
    assert header[:7] == ["", "town", "data:mean", "region", "pollution", "expected", "mean"]
    assert [row[:4] for row in rows] == [["0", "'=A1", "x", "7"], ["1", "007", "y", "3"]]
    assert float(rows[0][6]) == gcstan.load("fit.nc").predict("new.csv")["mean"][0]
    first = json.loads(run("predict", "fit.nc", "--keep", "region", "--format", "json").out)[0]
    assert list(first)[:3] == ["index", "region", "mean"]


def test_subgroups_may_come_from_the_fitted_table(run):
    data = pd.read_csv("districts.csv").assign(side=np.resize(["west", "east"], 100))
    data.to_csv("sides.csv", index=False)
    printed = run("risk", "fit.nc", "--by", "side", "--data", "sides.csv", "--format", "csv").out
    assert printed == gcstan.load("fit.nc").relative_risk(by=data["side"]).to_csv()
    assert "--data" in run("means", "fit.nc", "--by", "side").err


GRID = ["Gamma(1, 1)", "PCDispersion(3)"]


@pytest.mark.filterwarnings("ignore::gcstan.errors.GcstanWarning")
@pytest.mark.parametrize(
    ("words", "call"),
    [
        (["summary"], lambda fit: fit.summary()),
        (["predict", "--keep"], lambda fit: fit.predict()),
        (
            ["predict", "--kind", "link", "districts.csv", "--keep"],
            lambda fit: fit.predict("districts.csv", "link"),
        ),
        (["effect"], lambda fit: fit.effect("mrf(region)")),
        (["risk", "--threshold", "1.2"], lambda fit: fit.relative_risk(threshold=1.2)),
        (["ratios"], lambda fit: fit.rate_ratios()),
        (["marginal", "pollution"], lambda fit: fit.marginal_effects("pollution")),
        (["summary", "--prob", "0.5"], lambda fit: fit.summary(prob=0.5)),
        (["summary", "--draws"], lambda fit: fit.parameter_draws()),
        (
            ["predict", "districts.csv", "--by", "--kind", "count", "--per", "10", "--threshold", "11"],
            lambda fit: fit.predict("districts.csv", "count", by=[], per=10, threshold=11),
        ),
        (
            ["predict", "--by", "region", "--exclude", "mrf(region)", "--draws"],
            lambda fit: fit.predict_draws(by="region", exclude="mrf(region)"),
        ),
        (
            ["means", "pollution", "--at", "pollution=10, 20.5", "--at", "region=7"],
            lambda fit: fit.means("pollution", at={"pollution": [10, 20.5], "region": "7"}),
        ),
        (
            ["contrasts", "pollution", "--kind", "pairwise", "--scale", "difference", "--prob", "0.9"],
            lambda fit: fit.contrasts("pollution", kind="pairwise", scale="difference", prob=0.9),
        ),
        (
            ["attributable", "pollution=20", "--by", "region", "--kind", "fraction"],
            lambda fit: fit.attributable({"pollution": 20}, "region", kind="fraction"),
        ),
        (
            ["effect", "--at", "1,2", "--reference", "region=3", "--scale", "ratio"],
            lambda fit: fit.effect("mrf(region)", ["1", "2"], "3", scale="ratio"),
        ),
        (["ratios", "--per", "pollution=10"], lambda fit: fit.rate_ratios({"pollution": 10})),
        (["risk", "--by", "region", "--prob", "0.8"], lambda fit: fit.relative_risk(by="region", prob=0.8)),
        (["score", "districts.csv"], lambda fit: fit.score("districts.csv")),
        (["criteria"], lambda fit: fit.criteria()),
        (["criteria", "--pointwise"], lambda fit: fit.pointwise()),
        (["selection"], lambda fit: fit.selection()),
        (
            ["sensitivity", *(f"--prior=alpha={p}" for p in GRID)],
            lambda fit: fit.sensitivity({"alpha": GRID}),
        ),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_tables_are_the_librarys(run, words, call):
    expected = call(gcstan.load("fit.nc"))
    command = (words[0], "fit.nc", *words[1:])
    assert run(*command, "--format", "csv").out == expected.to_csv()
    assert len(json.loads(run(*command, "--format", "json").out, parse_constant=pytest.fail)) == len(expected)
    assert len(run(*command).out.splitlines()) > len(expected)


def test_cross_validation(run):
    run(*SIMPLE, "--family", "poisson", "--out", "simple.nc")
    expected = gcstan.load("simple.nc").cross_validate(2, seed=3, draws=100, workers=1)
    command = ("cv", "simple.nc", "--folds", "2", "--seed", "3", "--draws", "100", "--cores", "1")
    assert run(*command, "--format", "csv").out == expected.summary().to_csv()
    assert run(*command, "--rows", "--format", "csv").out == expected.rows.to_csv()


def test_compare_names_the_fits(run):
    run(*SIMPLE, "--out", "simple.nc")
    out = run("compare", "simple.nc", "with map=fit.nc", "--format", "json").out
    assert [row["model"] for row in json.loads(out)] == ["with map", "simple"]


def test_code(run):
    model = gcstan.Model(FORMULA, "districts.csv", graph="districts.graph")
    command = ("code", FORMULA, "districts.csv", "--graph", "districts.graph")
    assert run(*command).out.strip() == model.stan_code.strip()
    assert json.loads(run(*command, "--stan-data").out).keys() == model.stan_data.keys()
    assert run(*command, "--sampler").out.strip() == model.sampler_code.strip()
    assert json.loads(run(*command, "--sampler", "--stan-data").out).keys() == model.sampler_data.keys()


def test_further_predictors_reach_the_program(run):
    family, dispersion, zero = "hurdle_gammacount", "~ pollution", "~ s(expected)"
    command = ("code", "cases ~ pollution", "districts.csv", "--family", family)
    options = ("--dispersion", dispersion, "--zero", zero)
    model = gcstan.Model(
        "cases ~ pollution", "districts.csv", family=family, dispersion=dispersion, zero=zero
    )
    assert run(*command, *options).out.strip() == model.stan_code.strip()
    assert len({run(*command, *given).out for given in ((), options[:2], options[2:], options)}) == 4
    assert run(*command[:3], "--zero", zero).status == 2


def test_cache_and_doctor(run, monkeypatch, tmp_path):
    monkeypatch.setenv("GCSTAN_CACHE", str(tmp_path / "cache"))
    assert run("cache", "list")[:2] == (0, "")
    assert "programs: 0" in run("cache", "clear").out
    monkeypatch.setenv("GCSTAN_CACHE", "districts.csv")
    status, out, _ = run("doctor")
    assert status == 1
    assert "Cannot write" in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("fot",), "invalid choice"),
        (("fit", "cases ~ 1"), "required: DATA"),
        (("fit", "cases ~ 1", "absent.csv"), "No such file"),
        (("fit", "cases ~ polution", "districts.csv"), "pollution"),
        (("fit", "cases ~ (", "districts.csv"), "("),
        (("fit", "cases ~ 1", "fit.nc"), "not a text file"),
        ((*SIMPLE, "--family", "normal"), "gammacount"),
        ((*SIMPLE, "--method", "magic"), "laplace"),
        ((*SIMPLE, "--seed", "-1"), "seed"),
        ((*SIMPLE, "--prior", "Gamma(shape=1, rate=1)"), "LABEL=PRIOR"),
        ((*SIMPLE, "--prior", "alpha=Gamma(1, 1)", "--prior", "alpha=Gamma(2, 2)"), "twice"),
        ((*SIMPLE, "--id", "code"), "needs a --graph"),
        (MAPPED, "--graph"),
        ((*MAPPED, "--graph", "districts.graph", "--graph", "state=districts.graph"), "COLUMN=FILE"),
        ((*MAPPED, "--graph", "districts.geojson", "--id", "code"), "'region'"),
        (("summary", "districts.csv"), "not a saved gcstan fit"),
        (("predict", "fit.nc", "--kind", "median"), "count"),
        (("effect", "fit.nc", "s(x)"), "mrf(region)"),
        (("compare", "fit.nc", "fit.nc"), "twice"),
    ],
)
def test_a_mistake_is_one_short_message(run, words, message):
    status, out, err = run(*words)
    assert (status, out) == (2, "")
    assert message in err
    assert len(err.splitlines()) <= 3


@pytest.mark.parametrize("out", ["districts.csv", "./link.csv", "districts.graph", "absent/fit.nc", ".", ""])
def test_the_destination_is_checked_before_sampling(run, monkeypatch, out):
    Path("link.csv").symlink_to("districts.csv")
    monkeypatch.setattr(gcstan.Model, "fit", lambda *_, **__: pytest.fail("sampled"))
    assert run(*MAPPED, "--graph", "districts.graph", "--out", out).status == 2
    assert Path("districts.csv").read_bytes() == (EXAMPLES / "districts.csv").read_bytes()


def test_draws_are_rescued_when_the_destination_goes_away(run, monkeypatch):
    Path("results").mkdir()
    sample = gcstan.Model.fit
    monkeypatch.setattr(gcstan.Model, "fit", lambda *a, **k: Path("results").rmdir() or sample(*a, **k))
    status, out, err = run(*SIMPLE, "--out", "results/fit.nc", "--format", "csv")
    (rescued,) = Path().glob("gcstan-rescued-*.nc")
    assert status == 1
    assert rescued.name in err
    assert gcstan.load(rescued).summary().to_csv() == out


def test_the_fit_is_saved_before_it_is_summarised(run, monkeypatch):
    def fail(_):
        raise MemoryError

    monkeypatch.setattr(gcstan.Fit, "summary", fail)
    assert run(*SIMPLE, "--out", "new.nc").status == 1
    assert gcstan.load("new.nc").draws.method == "laplace"


@pytest.mark.parametrize(
    ("failure", "status", "err"),
    [
        (KeyboardInterrupt(), 130, ""),
        (FitError("No mode."), 1, "gcstan: No mode.\n"),
        (OSError(errno.ENOSPC, "No space", "draws"), 1, "gcstan: draws: the disk is full (No space).\n"),
    ],
)
def test_other_failures_have_no_traceback(run, monkeypatch, failure, status, err):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr(gcstan.Model, "fit", fail)
    assert run(*SIMPLE, "--quiet") == (status, "", err)


def test_a_closed_pipe_is_quiet(saved):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROGRAM, "predict", saved / "fit.nc"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


def test_labels_stay_text(capsys):
    names = ["=1+1", "+cmd|x!A0", "-1", 'a,"b"', "\x1b[2J"]
    table = pd.DataFrame({"mean": [np.nan, np.inf, 1e-300, 2, 3]}, pd.Index(names, name="mean"))
    printed = {}
    for form in ("csv", "json", "table"):
        print_table(table, form)
        printed[form] = capsys.readouterr().out
    assert list(pd.read_csv(io.StringIO(printed["csv"])).iloc[:, 0]) == ["'=1+1", "'+cmd|x!A0", *names[2:]]
    rows = [tuple(row.values()) for row in json.loads(printed["json"])]
    assert rows == list(zip(names, [None, None, 1e-300, 2, 3], strict=True))
    assert "\x1b" not in printed["table"]


def test_a_prior_is_split_outside_brackets():
    assert labelled_prior("I(x >= 1)=Normal(0, sd=2)") == ("I(x >= 1)", "Normal(0, sd=2)")


RUN = ["=A1", "+A1", "-A1", "+1", "-1+2", "-2*3", "- x", "@SUM(1)", " =A1", "\t-A1", "＝A1", "-1\n+1", "-inf"]
HARMLESS = ["-1", "-0.5", "-.5", "-1e-3", "-", "+", "a-b", "(-1, 2]", "1+1"]


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_csv_disarms_every_formula_and_no_number(capsys, dtype):
    labels = pd.Series([*RUN, *HARMLESS], dtype=dtype)
    index = pd.MultiIndex.from_arrays([labels, -labels.index], names=["-g", "t"])
    print_table(pd.DataFrame({"+fold": labels.array, "mean": -1.5}, index), "csv")
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out, newline=""))
    assert header == ["'-g", "t", "'+fold", "mean"]
    for place, (label, (first, time, fold, mean)) in enumerate(zip(labels, rows, strict=True)):
        assert (fold, time, mean) == (first, str(-place), "-1.5")
        assert first.replace("'", "") == label
        assert first.startswith("'") == (label in RUN)


def test_csv_is_safe_where_spreadsheets_split_at_semicolons(capsys):
    print_table(pd.Series([1], pd.Index(["a;=A1;b"], name="g")), "csv")
    assert capsys.readouterr().out == "g,value\na;'=A1;b,1\n"
