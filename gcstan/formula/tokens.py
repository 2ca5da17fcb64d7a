"""The words of a formula, and Python syntax trees whose names may be any column's."""

import ast
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from gcstan.errors import FormulaError

# As in R, a name may hold dots. Combining accents are not word characters to `re`.
_NAME = r"[^\W\d][\w.\u0300-\u036f]*"
_TOKEN = re.compile(
    rf"""(?P<name>{_NAME}|`(?:[^`]|``)*`)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')
    |(?P<symbol>%in%|\*\*|//|\|\||[<>=!]=|[-+*/%^:~|&<>=,.()\[\]{{}}])
    |(?P<stray>\S)""",
    re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONSTANTS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "None": None}
# For brackets and for syntax trees. It keeps every recursion far from Python's limit.
_MAX_DEPTH = 100


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    source: str


def tokenize(source: str) -> list[Token]:
    """Split into names, numbers, strings and symbols, and check that quotes and brackets close."""
    tokens = [Token(str(m.lastgroup), m.group(), m.start(), source) for m in _TOKEN.finditer(source)]
    opened: list[Token] = []
    for token in tokens:
        if token.kind == "stray":
            if token.text in "`'\"":
                raise error_at([token], "This quote is never closed.")
            raise error_at([token], f"Unexpected {token.text!r}. Put an unusual column name in `backticks`.")
        if token.text in _CLOSERS:
            opened.append(token)
            if len(opened) > _MAX_DEPTH:
                raise error_at([token], f"Brackets are nested more than {_MAX_DEPTH} deep.")
        elif token.text in _CLOSERS.values() and (not opened or _CLOSERS[opened.pop().text] != token.text):
            raise error_at([token], "This bracket has no matching opening bracket.")
    if opened:
        raise error_at(opened[-1:], "This bracket is never closed.")
    return tokens


def closing(tokens: Sequence[Token], start: int) -> int:
    """The position of the bracket that closes the one at ``start``."""
    depth, position = 1, start
    while depth:
        position += 1
        depth += (tokens[position].text in _CLOSERS) - (tokens[position].text in _CLOSERS.values())
    return position


def find(tokens: Sequence[Token], *symbols: str) -> list[int]:
    """The positions of these symbols outside all brackets."""
    found, position = [], 0
    while position < len(tokens):
        if tokens[position].text in symbols:
            found.append(position)
        position = 1 + (closing(tokens, position) if tokens[position].text in _CLOSERS else position)
    return found


def split(tokens: Sequence[Token], symbol: str) -> list[Sequence[Token]]:
    """The non-empty stretches that a symbol separates outside all brackets."""
    cuts = find(tokens, symbol)
    parts = [tokens[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]
    for i, part in enumerate(parts):
        if not part:
            raise error_at([tokens[cuts[max(i - 1, 0)]]], f"Something is missing beside this {symbol!r}.")
    return parts


def error_at(tokens: Sequence[Token], message: str) -> FormulaError:
    """An error that shows the culprit, underlined, in its surroundings."""
    source, start, stop = tokens[0].source, tokens[0].start, tokens[-1].start + len(tokens[-1].text)
    stop = min(stop, start + 80)
    before = ("..." if start > 40 else "") + source[max(start - 40, 0) : start]
    after = source[stop : stop + 30] + ("..." if len(source) > stop + 30 else "")
    line = "".join(c if c.isprintable() else " " for c in before + source[start:stop] + after)
    return FormulaError(f"{message}\n    {line}\n    {' ' * len(before)}{'^' * (stop - start)}")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.7)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""


def quote(column: str) -> str:
    """A column's name as a formula spells it."""
    plain = re.fullmatch(_NAME, column) and column not in _CONSTANTS
    return column if plain else "`" + column.replace("`", "``") + "`"


def unquote(spelling: str) -> str:
    return spelling[1:-1].replace("``", "`").strip() if spelling.startswith("`") else spelling


def parse_tree(tokens: Sequence[Token]) -> ast.expr:
    """The syntax tree of one expression. Each ``Name`` holds a column's or a function's spelling.

    Python sees only aliases, so keywords, dots and accents are all harmless; and ``ast.unparse`` gives
    text that parses to the same tree.
    """
    if len(tokens) == 1 and tokens[0].kind == "name" and tokens[0].text not in _CONSTANTS:
        return ast.Name(quote(unquote(tokens[0].text)))
    spellings, words = {}, []
    for i, token in enumerate(tokens):
        following = tokens[i + 1].text if i + 1 < len(tokens) else ""
        if token.text in _CONSTANTS:
            words.append(repr(_CONSTANTS[token.text]))
        elif token.kind == "name" and following != "=":
            spellings[f"v{i}"] = quote(unquote(token.text))
            words.append(f"v{i}")
        else:
            # In a formula, as in R, ^ is a power.
            words.append("**" if token.text == "^" else token.text)
    try:
        tree = ast.parse(" ".join(words), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise error_at(tokens, "This is not a valid expression.") from None
    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    for node, depth in pending:
        pending.extend((child, depth + 1) for child in ast.iter_child_nodes(node))
        if depth > _MAX_DEPTH:
            raise error_at(tokens, "This expression is too long. Compute it as a column of the table.")
        if isinstance(node, ast.Name):
            node.id = spellings.get(node.id, node.id)
        elif isinstance(node, ast.Call) and len({k.arg for k in node.keywords}) < len(node.keywords):
            raise error_at(tokens, "An option is given twice.")
    return tree


def literal(node: ast.expr) -> object:
    """The plain value that a tree spells: a number, text, a truth value, None or a tuple of them.

    Lists and R's ``c(...)`` give tuples. Raises ValueError for anything else.
    """
    match node:
        case ast.Constant(value=bool() | int() | float() | str() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Call(ast.Name("c"), items, []):
            return tuple(literal(item) for item in items)
    raise ValueError(f"{ast.unparse(node)} is not a plain value")
