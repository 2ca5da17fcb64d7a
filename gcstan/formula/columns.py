"""Which columns a model reads, and the checked, typed table of them."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator

import pandas as pd

from gcstan.errors import FormulaError
from gcstan.expressions.expression import Expression, refuse_missing
from gcstan.expressions.functions import NUMBERS
from gcstan.expressions.syntax import quote
from gcstan.formula.groups import announce_new_groups, matched_ids
from gcstan.formula.reader import Atom, GroupTerm, Response, Side, Terms
from gcstan.formula.times import as_time
from gcstan.inputs import doubts, table
from gcstan.inputs.origin import warn
from gcstan.inputs.zones import in_zone_of
from gcstan.terms.registry import ID_ARGUMENTS
from gcstan.terms.request import Call

# What gcstan, pandas and readr call a column without a name.
_NAMELESS = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+")
# The terms that step through time, and the place of the time among their arguments.
_TIME_ARGUMENTS = {"rw1": 0, "rw2": 0, "ar1": 0, "seasonal": 0, "spacetime": 1}
_SUPPRESSED = (
    " If it hides a small count, give the counts that it stands for with suppressed= (--suppressed), "
    "as in suppressed={'<5': (1, 4)}."
)


def id_columns(response: Response, sides: Iterable[Side]) -> set[str]:
    """The columns that serve only as labels. They are kept as written, so that 01001 stays 01001."""
    uses = [use for side in sides for use in _uses(side.atoms.values())]
    others = {column for column, as_label in uses if not as_label} | set(response.columns)
    return {column for column, _ in uses} - others


def dot_terms(
    source: pd.DataFrame, response: Response, mean: Side, sides: Iterable[Side]
) -> list[list[Atom]]:
    """What a dot stands for: the named columns that no response, offset or structured term uses."""
    if not mean.has_dot:
        return []
    nameless = [column for column in source.columns if _NAMELESS.fullmatch(column)]
    # R and pandas write their row numbers or row names first.
    for place, (column, values) in enumerate(source.items()):
        if column in nameless and (place or values.dtype.kind == "f" or not values.is_unique):
            warn(f"Column {place + 1} has no name, so the dot leaves it out.")
    used: set[str | None] = {*nameless, *response.columns}
    for atom in (atom for side in sides for atom in side.atoms.values()):
        if isinstance(atom, GroupTerm):
            # A group's slopes vary around the population's, so those stay.
            used.update(column for column, _ in _uses(atom.levels.atoms.values()))
        elif not isinstance(atom, Expression):
            used.update(column for column, _ in _uses([atom]))
    if used >= set(source.columns):
        raise FormulaError("The dot stands for the table's other columns, but there are none.")
    # C(g) takes the place of g.
    used.update(a.column for a in mean.atoms.values() if isinstance(a, Expression) and a.function == "C")
    return [[Expression.of(ast.Name(quote(column)))] for column in source.columns if column not in used]


def model_table(
    source: pd.DataFrame,
    response: Response,
    sides: Collection[Side],
    terms: Iterable[Terms],
    ids: Collection[str],
) -> pd.DataFrame:
    """The columns in use, typed. Only those of the response may have missing values."""
    for atom in (atom for side in sides for atom in side.atoms.values() if isinstance(atom, Call)):
        for option, value in atom.options.items():
            if (
                option != "by"
                and isinstance(value, Expression)
                and value.column
                and value.column not in source
            ):
                raise FormulaError(
                    f"{atom.text}: {value.text} is not a column, and a formula cannot see variables. "
                    f"Write the value of {option} itself, with text in quotes."
                )
    # Even a column that the formula only subtracts must exist, or a slip would leave the real one in.
    written = [column for side in sides for column, _ in _uses(side.atoms.values())]
    for column in _present(source, [*response.columns, *written]):
        table.require_column(source, column)
    atoms: list[Atom] = []
    for each in terms:
        atoms += [*(factor for term in each.linear for factor in term), *each.offsets, *each.structured]
    covariates = _present(source, (column for column, _ in _uses(atoms)))
    if response.counts.column in covariates:
        raise FormulaError(f"{response.counts.column!r} is the response, so it cannot be a covariate too.")
    columns: dict[str, object] = {}
    for column in dict.fromkeys([*_present(source, response.columns), *covariates]):
        rows = doubts.without_errors(source, column, response=column == response.counts.column)
        if column == response.counts.column:
            columns[column] = _counts(rows, column, add_up="n" not in response.options).array
        elif column in censoring_columns(response) and rows[column].eq("none").all():
            # Alone, the word would be taken for a missing value.
            columns[column] = rows[column].array
        else:
            columns[column] = _covariate(rows, column, atoms, as_ids=column in ids).array
    return _assembled(source, columns, covariates)


def censoring_columns(response: Response) -> set[str]:
    """The column that names each row's kind of censoring, if there is one."""
    return {kind.column for key, kind in response.options.items() if key == "kind" and kind.column}


def text_columns(fitted: pd.DataFrame) -> set[str]:
    """Those that a file of new rows must keep as they are written."""
    return {column for column, dtype in fitted.dtypes.items() if dtype.kind == "O"}


def table_like(
    fitted: pd.DataFrame,
    source: table.TableSource,
    required: Collection[str],
    groups: Collection[tuple[str, ...]] = (),
    keep: Collection[str] = (),
) -> pd.DataFrame:
    """New rows, typed as the fitted ones are. Columns not ``required`` may be absent or have gaps.

    Each of ``groups`` lists the columns whose combinations may be new. Those in ``keep`` come as they are,
    unless they are fitted ones.
    """
    text = text_columns(fitted)
    new = table.read_table(source, text=text)
    columns: dict[str, object] = {}
    for column in fitted.columns:
        if column not in new and column not in required:
            continue
        table.require_column(new, column)
        new = doubts.without_errors(new, column, response=column not in required)
        if column in text and any(column in factors for factors in groups):
            columns[column] = matched_ids(fitted, new, column).array
        elif column in text:
            columns[column] = (_labels(new, column) if column in required else new[column]).array
        elif fitted[column].dtype.kind == "M":
            columns[column] = in_zone_of(fitted[column], table.dates(new, column)).array
        elif new[column].dtype.kind in "biu":
            columns[column] = table.typed(new, column).array
        else:
            columns[column] = table.numbers(new, column)
    columns |= {column: table.require_column(new, column).array for column in keep if column not in columns}
    rows = _assembled(new, columns, required)
    for factors in groups:
        announce_new_groups(fitted, rows, factors)
    return rows


def _counts(source: pd.DataFrame, column: str, *, add_up: bool) -> pd.Series:
    """The response is numbers however many of its cells are words. Weighted counts have no total."""
    if source[column].dtype.kind == "O":
        counts = pd.Series(table.numbers(source, column, _SUPPRESSED), source.index)
    else:
        counts = table.typed(source, column)
    if add_up and counts.dtype.kind in "if":
        doubts.check_totals(source, column, counts.to_numpy(dtype=float))
    return counts


def _covariate(source: pd.DataFrame, column: str, atoms: list[Atom], *, as_ids: bool) -> pd.Series:
    values = _labels(source, column) if as_ids else table.typed(source, column)
    if values.dtype.kind == "O":
        doubts.check_levels(source, values, declared=as_ids)
    # Only as it stands: I(t) asks for the numbers, and an exposure is no time.
    expressions = [e for atom in atoms for e in (atom.arguments if isinstance(atom, Call) else [atom])]
    bare = [e for e in expressions if isinstance(e, Expression) and e.column == column and e.function != "C"]
    if values.dtype.kind not in "if" or not bare:
        return values
    steps = any(
        atom.arguments[place : place + 1] == (expression,)
        for atom in atoms
        if isinstance(atom, Call) and (place := _TIME_ARGUMENTS.get(atom.name)) is not None
        for expression in bare
    )
    as_numbers = sum(used == column and not as_label for used, as_label in _uses(atoms))
    return as_time(source, values, steps=steps, computed=as_numbers > len(bare))


def _uses(atoms: Iterable[Atom]) -> Iterator[tuple[str, bool]]:
    """Each column that some atoms read, and whether they read it as a label."""
    for atom in atoms:
        match atom:
            case Expression():
                as_label = atom.function == "C" and atom.column is not None
                yield from ((column, as_label) for column in atom.columns)
            case Call(name, arguments, options):
                for position, argument in enumerate(arguments):
                    yield from (
                        _as_ids([argument]) if position in ID_ARGUMENTS.get(name, ()) else _uses([argument])
                    )
                yield from _uses(value for value in options.values() if isinstance(value, Expression))
            case GroupTerm(slopes, levels):
                yield from _uses(slopes.atoms.values())
                yield from _as_ids(levels.atoms.values())


def _as_ids(atoms: Iterable[Atom]) -> Iterator[tuple[str, bool]]:
    for atom in atoms:
        bare = isinstance(atom, Expression) and atom.column is not None
        yield from ((column, bare) for column, _ in _uses([atom]))


def _present(source: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    """Each once, and without the names that mean numbers."""
    return [column for column in dict.fromkeys(columns) if column not in NUMBERS or column in source]


def _labels(source: pd.DataFrame, column: str) -> pd.Series:
    labels, values = table.labels(source, column), source[column]
    if isinstance(values.dtype, pd.CategoricalDtype):
        order = table.labels(values.cat.categories.to_frame(name=column), column)
        return pd.Series(pd.Categorical(labels, pd.unique(order)), source.index, name=column)
    return pd.Series(labels, source.index, dtype="str", name=column)


def _assembled(source: pd.DataFrame, columns: dict[str, object], complete: Collection[str]) -> pd.DataFrame:
    data = pd.DataFrame(columns, index=source.index)
    gaps = data.columns[data.isna().to_numpy(dtype=bool).any(axis=0)]
    # They let messages name a file's lines.
    data.attrs = source.attrs
    for column in gaps:
        if column in complete:
            refuse_missing(data, column, data[column].isna().to_numpy())
    return data
