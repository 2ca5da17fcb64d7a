"""A stand-in for the handball analysis in section 5.1 of the GCSA paper.

The paper's data (world championships, with odds, rank and height) are not public, so its Tables 3 and 4
cannot be reproduced. This fits the same form of model to other matches: each team's goals, three smooths,
three families and the paper's grid of priors. The figures are not comparable with the published ones.

    python examples/gcsa_handball.py DATA OUTPUT

DATA holds matches_with_odds.csv, with a row for each match and the columns date, home_team, away_team,
home_goals, away_goals, home_odds, draw_odds and away_odds (decimal). Ours joins the files
ssat/data/sample_handball_{match,odds}_data.parquet of https://github.com/bjrnsa/ssat, with median odds.
"""

import argparse
from pathlib import Path

import pandas as pd

import gcstan

FORMULA = "goals ~ s(win_probability, k=10) + s(attack, k=10) + s(leakiness, k=10)"
FAMILIES = ("gammacount", "negbinomial", "poisson")
RECENT_MATCHES = 5


def team_rows(matches: pd.DataFrame) -> pd.DataFrame:
    """A row for each team in each match, with covariates that were known before it began.

    `attack` is the team's recent mean of goals scored, and `leakiness` its opponent's of goals conceded.
    """
    implied = 1 / matches[["home_odds", "draw_odds", "away_odds"]]
    sides = [
        matches.assign(
            team=matches[f"{own}_team"],
            opponent=matches[f"{other}_team"],
            goals=matches[f"{own}_goals"],
            win_probability=implied[f"{own}_odds"] / implied.sum(axis=1, skipna=False),
        )
        for own, other in (("home", "away"), ("away", "home"))
    ]
    rows = pd.concat(sides, ignore_index=True).sort_values("date", kind="stable")
    for name, key in (("attack", "team"), ("leakiness", "opponent")):
        earlier = rows.groupby(key)["goals"].shift()
        rows[name] = earlier.groupby(rows[key]).rolling(RECENT_MATCHES).mean().droplevel(0)
    return rows[["goals", "win_probability", "attack", "leakiness"]].dropna()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)

    rows = team_rows(pd.read_csv(options.data / "matches_with_odds.csv", parse_dates=["date"]))
    print(f"Stand-in data, not the paper's: {len(rows):,} scores.\n")
    fits = {
        family: gcstan.fit(FORMULA, rows, family=family, link="rate", method="laplace", seed=1)
        for family in FAMILIES
    }
    print(fits["gammacount"], gcstan.compare(fits).round(1).to_string(), sep="\n\n")
    fits["gammacount"].plot().savefig(options.output / "handball_effects.png")

    grid = pd.concat(fit.sensitivity().reset_index().assign(family=family) for family, fit in fits.items())
    grid.to_csv(options.output / "handball_priors.csv", index=False)
    grid["model"] = grid["prior(alpha)"].fillna(grid["family"])
    for number, score in ((3, "log_score"), (4, "waic")):
        table = grid.pivot_table(score, "model", "prior(sd)", sort=False)
        print(f"\nIn the form of Table {number}: {score}\n{table.round(1).to_string()}")
    print(f"\n{(grid['problems'] != '').sum()} of {len(grid)} fits did not pass their checks.")


if __name__ == "__main__":
    main()
