"""The examples that rerun the GCSA paper."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from examples import gcsa_handball, gcsa_larynx, gcsa_simulation

DISTRICTS = Path(gcsa_larynx.__file__).parent / "data"


def matches(count):
    rng = np.random.default_rng(1)
    teams = np.array([rng.choice(8, 2, replace=False) for _ in range(count)])
    goals = rng.binomial(50, np.linspace(0.5, 0.65, 8)[teams])
    odds = rng.uniform(1.2, 5, (count, 2))
    columns = {"date": pd.date_range("2024-01-01", periods=count), "draw_odds": 9.0}
    for i, side in enumerate(("home", "away")):
        columns |= {f"{side}_team": teams[:, i], f"{side}_goals": goals[:, i], f"{side}_odds": odds[:, i]}
    return pd.DataFrame(columns)


def test_handball_covariates_use_only_earlier_matches():
    played = matches(60)
    last = played.iloc[-1]
    row = gcsa_handball.team_rows(played).loc[len(played) - 1]
    scored, conceded = [], []
    for match in played.iloc[:-1].itertuples():
        for team, own, other in (
            (match.home_team, match.home_goals, match.away_goals),
            (match.away_team, match.away_goals, match.home_goals),
        ):
            if team == last.home_team:
                scored.append(own)
            if team == last.away_team:
                conceded.append(other)
    assert row["goals"] == last.home_goals
    assert row["attack"] == pytest.approx(np.mean(scored[-5:]))
    assert row["leakiness"] == pytest.approx(np.mean(conceded[-5:]))


@pytest.mark.long
def test_handball_finds_binomial_goals_under_dispersed(tmp_path, capsys):
    matches(120).to_csv(tmp_path / "matches_with_odds.csv", index=False)
    gcsa_handball.main([str(tmp_path), str(tmp_path / "out")])
    scores = pd.read_csv(tmp_path / "out/handball_priors.csv").groupby("family")["log_score"]
    assert scores.count().to_dict() == {"gammacount": 36, "negbinomial": 6, "poisson": 6}
    assert scores.max()["gammacount"] < scores.min()["poisson"]
    assert "Stand-in" in capsys.readouterr().out
    assert (tmp_path / "out/handball_effects.png").exists()


@pytest.mark.long
def test_simulation_scores_every_prior_and_resumes(tmp_path):
    options = [str(tmp_path), "--replications", "1", "--sizes", "100", "--functions", "f1", "--workers", "1"]
    gcsa_simulation.main(options)
    table = pd.read_csv(tmp_path / "simulation.csv")
    assert table.groupby("dispersion").size().to_dict() == {"equi": 36, "over": 36, "under": 36}
    assert table[list(gcsa_simulation.SCORES)].notna().all(axis=None)
    # A flat line would score the variance of sin(x), which is about a half.
    assert table["Q1"].max() < 0.1
    assert len(list(tmp_path.glob("*.png"))) == 3

    results = tmp_path / "simulation_n100.jsonl"
    before = results.read_bytes()
    assert len(gcsa_simulation.study(100, ["f1"], 1).run(results, workers=1)) == len(table)
    assert results.read_bytes() == before


@pytest.mark.long
def test_larynx_runs_on_simulated_districts(tmp_path, capsys):
    data = pd.read_csv(DISTRICTS / "districts.csv").rename(
        columns={"cases": "deaths", "pollution": "smoking"}
    )
    data.to_csv(tmp_path / "larynx.csv", index=False)
    for suffix in ("graph", "geojson"):
        (tmp_path / f"germany.{suffix}").write_bytes((DISTRICTS / f"districts.{suffix}").read_bytes())
    gcsa_larynx.main([str(tmp_path), str(tmp_path / "out")])
    printed = capsys.readouterr().out
    assert all(title in printed for title in ("Table 5", "Table 6", "Table 7", "With expected counts"))
    assert pd.read_csv(tmp_path / "out/larynx_priors.csv")["waic"].count() == 48
    assert {path.name for path in tmp_path.glob("out/*.png")} == {"larynx_hold_out.png", "larynx_risk.png"}


@pytest.mark.long
@pytest.mark.parametrize(("prior", "excepted"), [("stated", ["tau"]), ("tighter", [])])
def test_table_7_is_within_a_fifth_of_a_standard_deviation(shared, prior, excepted):
    """The published τ does not follow from the stated prior, in R-INLA either: see docs/validation.md."""
    folder = shared / "data/larynx"
    data, scale = pd.read_csv(folder / "larynx.csv"), gcsa_larynx.SCALE_PRIORS[prior]
    fits = gcsa_larynx.fit_families(gcsa_larynx.PAPER_FORMULA, data, folder / "germany.graph", scale)
    gaps = gcsa_larynx.table_7(fits)["gap"].abs()
    assert gaps.drop(excepted, level=1).max(skipna=False) < 0.2
