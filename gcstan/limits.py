"""The largest models and runs that gcstan attempts. docs/engines.md states them."""

from typing import Any

from gcstan.errors import ModelError, whole_number

COEFFICIENTS = 1_200_000
SPACE_TIME_CELLS = 500_000
TIME_POINTS = 250_000
# Each level of by=, and each effect of a group, has hyperparameters of its own.
LEVELS = 200
CORRELATED_EFFECTS = 30
# In any one matrix that building a term fills.
TERM_CELLS = 100_000_000
# Beyond this, floating point no longer counts one by one.
OBSERVATIONS = 10**15
CHAINS = 256
DRAWS = 1_000_000
# In any one array of draws, at 8 bytes each.
VALUES = 600_000_000
# That are simulated one by one, in every draw, for a total.
SIMULATED_COUNTS = 2_000_000
FOLDS = 10_000
STUDY_FITS = 1_000_000


def run_sizes(**sizes: int | None) -> dict[str, Any]:
    """Those of chains, draws, warmup and cores that are given, checked. Only the warm-up may be empty."""
    given = {name: size for name, size in sizes.items() if size is not None}
    return {name: whole_number(name, size, 0 if name == "warmup" else 1) for name, size in given.items()}


def require(count: float, limit: int, what: str, remedy: str) -> None:
    """Refuse a count above its limit. ``what`` says what it counts."""
    if count > limit:
        shown = f"{count:,}" if isinstance(count, int) else f"{count:,.15g}"
        raise ModelError(f"Too many {what}: {shown}, and the limit is {limit:,}. {remedy}")


def require_draws(draws: int, each: int, what: str, remedy: str = "Ask for fewer draws or chains.") -> None:
    """For an array with ``each`` values in every draw."""
    require(draws, DRAWS, "draws", remedy)
    require(draws * each, VALUES, f"values in {draws:,} draws of {each:,} {what}", remedy)
