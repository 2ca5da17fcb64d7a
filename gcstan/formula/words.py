"""A formula's words as formulaic finds them, and errors that underline them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from formulaic.errors import FormulaSyntaxError
from formulaic.parser.algos import tokenize

from gcstan.errors import FormulaError
from gcstan.expressions.functions import FUNCTIONS
from gcstan.expressions.syntax import MAX_DEPTH, NAME, STRING
from gcstan.terms.registry import NAMES

_MAX_WORDS = 20_000
# formulaic sees blanks of the same length in place of what it could misread: quoted text, accents, `s (x)`.
_AWKWARD = re.compile(rf"{STRING}|(?:{'|'.join((*NAMES, *FUNCTIONS))}|offset)\s+(?=\()|{NAME}")
_PLAIN_SYMBOLS = str.maketrans("{}[]%\\", "()????")
# It also runs neighbouring symbols together.
_SYMBOL = re.compile(r"%in%|\*\*|\|\||\S")


class Word(NamedTuple):
    """A symbol, a number, a name or a call; or a group term or {expression}, with the words inside it."""

    text: str
    start: int
    source: str
    is_symbol: bool = False
    inner: Sequence["Word"] = ()


def read_words(text: object, what: str, example: str) -> list[Word]:
    if not isinstance(text, str) or not text.strip():
        given = repr(text) if isinstance(text, str | None) else f"a {type(text).__name__}"
        raise FormulaError(f"{what} must be text such as {example!r}, not {given}.")
    # Tables normalise their column names the same way.
    source = unicodedata.normalize("NFC", text)
    masked = _AWKWARD.sub(lambda found: "_" * len(found[0]), source.replace("%in%", "????"))
    if quote := re.search("[`'\"]", masked):
        raise error_at(Word(quote[0], quote.start(), source), "This quote is never closed.")
    if len(re.findall(r"\w+|\S", masked)) > _MAX_WORDS:
        raise FormulaError(f"{what} has more than {_MAX_WORDS:,} words. A dot stands for all other columns.")
    words: list[Word] = []
    opened: list[int] = []
    for word in _words(source, masked.translate(_PLAIN_SYMBOLS)):
        words.append(word)
        if word.text in ("(", "{"):
            opened.append(len(words) - 1)
            if len(opened) > MAX_DEPTH:
                raise error_at(word, f"Brackets are nested more than {MAX_DEPTH} deep.")
        elif word.text in (")", "}"):
            if not opened or words[opened[-1]].text + word.text not in ("()", "{}"):
                raise error_at(word, "This bracket has no matching opening bracket.")
            bracket = words[(start := opened.pop()) :]
            if word.text == "}" or find(bracket, "|", "||", "~"):
                words[start:] = [Word(joined(bracket).text, bracket[0].start, source, inner=bracket[1:-1])]
    if opened:
        raise error_at(words[opened[-1]], "This bracket is never closed.")
    return words


def _words(source: str, masked: str) -> Iterator[Word]:
    stop = 0
    try:
        for token in tokenize(masked):
            start, stop = token.source_start, token.source_end + 1
            if token.kind.value in ("operator", "context") or token == ".":
                yield from (
                    Word(s[0], s.start(), source, True) for s in _SYMBOL.finditer(source, start, stop)
                )
            else:
                yield Word(source[start:stop], start, source)
    except FormulaSyntaxError:
        raise error_at(Word("(", masked.index("(", stop), source), "This bracket is never closed.") from None


def joined(words: Sequence[Word]) -> Word:
    first, last = words[0], words[-1]
    return Word(first.source[first.start : last.start + len(last.text)], first.start, first.source)


def find(words: Sequence[Word], *symbols: str) -> list[Word]:
    return [word for word in words if word.text in symbols]


def split(words: Sequence[Word], symbol: str) -> list[Sequence[Word]]:
    """The stretches that a symbol separates, none of which may be empty."""
    cuts = [i for i, word in enumerate(words) if word.text == symbol]
    parts = [words[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(words)], strict=True)]
    for i, part in enumerate(parts):
        if not part:
            raise error_at(words[cuts[max(i - 1, 0)]], f"Something is missing beside this {symbol!r}.")
    return parts


def error_at(word: Word, message: str) -> FormulaError:
    """An error that shows the culprit, underlined, in its surroundings."""
    source, start, stop = word.source, word.start, word.start + min(len(word.text), 80)
    before = ("..." if start > 40 else "") + source[max(start - 40, 0) : start]
    after = source[stop : stop + 30] + ("..." if len(source) > stop + 30 else "")
    line = "".join(c if c.isprintable() else " " for c in before + source[start:stop] + after)
    return FormulaError(f"{message}\n    {line}\n    {' ' * len(before)}{'^' * (stop - start)}")


@contextmanager
def underlining(word: Word) -> Iterator[str]:
    """Gives the word's text, and blames the word for any error in reading that."""
    try:
        yield word.text
    except FormulaError as error:
        raise error_at(word, str(error)) from None
