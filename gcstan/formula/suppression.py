"""Words in the response's column that stand for counts, as ``<5`` does for 1 to 4."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from gcstan.arrays import Floats
from gcstan.errors import DataError, ModelError, some
from gcstan.expressions.expression import Expression
from gcstan.inputs.columns import as_text, require_column
from gcstan.inputs.spelling import NUMBER, clean_name

# One count, or the least and the most. None leaves the upper end open.
type Suppressed = Mapping[str, int | tuple[int, float | None]]
type Words = dict[str, tuple[float, float]]

_EXAMPLE = "suppressed={'<5': (1, 4), '100+': (100, None), '-': 0}"


def read_words(suppressed: Suppressed | None, response: Expression) -> Words:
    """Each word with the least and the most that it stands for."""
    if suppressed is None:
        return {}
    if not isinstance(suppressed, Mapping):
        raise ModelError(f"suppressed= takes a dict from words to their counts, as in {_EXAMPLE}.")
    if suppressed and response.column is None:
        raise ModelError(f"suppressed= needs a response that is a plain column, not {response.text}.")
    words = {clean_name(word): _range(word, counts) for word, counts in suppressed.items()}
    if len(words) < len(suppressed):
        raise ModelError(f"suppressed= gives one word twice, among {some(suppressed)}.")
    return words


def without_words(source: pd.DataFrame, column: str, words: Words) -> tuple[pd.DataFrame, Floats]:
    """The table with the words' cells emptied, and their least and most counts: 2 × rows, NaN elsewhere.

    A word for a single count becomes that count, and one for any count at all becomes a missing value.
    """
    cells = as_text(require_column(source, column)).str.normalize("NFC")
    # A code such as -9 may have been stored as a float.
    text = cells.str.removesuffix(".0") if source[column].dtype.kind == "f" else cells
    ranges = np.full((2, len(source)), np.nan)
    for word, (low, high) in words.items():
        if not (rows := (text == word).to_numpy()).any():
            raise _absent(word, text)
        cells = cells.mask(rows, f"{low:.0f}" if low == high else "")
        if low < high and (low, high) != (0, np.inf):
            ranges[:, rows] = [[low], [high]]
    source = source.copy(deep=False)
    source[column] = cells
    return source, ranges


def _range(word: str, counts: object) -> tuple[float, float]:
    match counts:
        case [low, None]:
            ends = [low, np.inf]
        case [low, high]:
            ends = [low, high]
        case _:
            ends = [counts, counts]
    numbers = [float(end) if isinstance(end, Real) and not isinstance(end, bool) else np.nan for end in ends]
    least, most = numbers
    if not (0 <= least <= most and least.is_integer() and (most.is_integer() or most == np.inf)):
        raise ModelError(
            f"suppressed= gives {counts!r} for {word!r}. It takes one count, or the least and then the most: "
            f"whole numbers from 0 up, as in {_EXAMPLE}."
        )
    return least, most


def _absent(word: str, text: pd.Series) -> DataError:
    others = text[(text != "") & ~text.str.fullmatch(NUMBER)].unique()
    found = f"Its words are {some(others)}." if len(others) else "It holds no words."
    hint = " If the word was read as missing, pass the file's path instead of its table."
    return DataError(
        f"suppressed= names {word!r}, which column {text.name!r} never holds. {found}"
        + hint * bool((text == "").any())
    )
