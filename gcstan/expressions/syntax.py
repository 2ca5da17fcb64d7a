"""Python syntax trees whose names may be any column's."""

import ast
import re
from collections.abc import Sequence

from gcstan.errors import FormulaError

# As in R, a name may hold dots. Combining accents are not word characters to `re`.
_PLAIN = r"[^\W\d][\w.\u0300-\u036f]*"
NAME = rf"{_PLAIN}|`(?:[^`]|``)*`"
STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_CONSTANTS = {"True": "True", "TRUE": "True", "False": "False", "FALSE": "False", "None": "None"}
_OPTION, _NUMBER = rf"{_PLAIN}(?=\s*=[^=])", r"[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?"
_AWKWARD = re.compile(rf"""{_OPTION}|\.?{_NUMBER}|{STRING}|(?P<name>{NAME})|(?P<stray>['"#\\])|[\s^]""")
# For brackets and for syntax trees. It keeps every recursion far from Python's limit.
MAX_DEPTH = 100


def quote(column: str) -> str:
    """A column's name as a formula spells it."""
    plain = re.fullmatch(_PLAIN, column) and column not in _CONSTANTS
    return column if plain else "`" + column.replace("`", "``") + "`"


def unquote(spelling: str) -> str:
    return spelling[1:-1].replace("``", "`").strip() if spelling.startswith("`") else spelling


def parse(text: str) -> ast.expr:
    """The syntax tree of one expression. Each ``Name`` holds a column's or a function's spelling.

    Python sees only aliases, so keywords, dots and accents are all harmless.
    """
    spellings = {}

    def alias(found: re.Match[str]) -> str:
        if found["stray"]:
            raise SyntaxError
        if found["name"] and found[0] not in _CONSTANTS:
            spellings[f"v{found.start()}"] = quote(unquote(found[0]))
            return f" v{found.start()} "
        # As in R, ^ is a power.
        return " ** " if found[0] == "^" else f" {_CONSTANTS.get(found[0], found[0].strip())} "

    try:
        tree = ast.parse(_AWKWARD.sub(alias, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormulaError("This is not a valid expression.") from None
    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    for node, depth in pending:
        pending.extend((child, depth + 1) for child in ast.iter_child_nodes(node))
        if depth > MAX_DEPTH:
            raise FormulaError("This expression is too long. Compute it as a column of the table.")
        if isinstance(node, ast.Name):
            node.id = spellings.get(node.id, node.id)
        elif isinstance(node, ast.Call) and len({k.arg for k in node.keywords}) < len(node.keywords):
            raise FormulaError("An option is given twice.")
    return tree


def literal(node: ast.expr) -> object:
    """A number, text, a truth value, None or a tuple of them. Lists and R's ``c(...)`` give tuples."""
    match node:
        case ast.Constant(value=bool() | int() | float() | str() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Call(ast.Name("c"), items, []):
            return tuple(literal(item) for item in items)
    raise FormulaError(f"{ast.unparse(node)} is not a plain value.")


def arguments(call: ast.Call, names: Sequence[str]) -> dict[str, ast.expr]:
    """A call's arguments by name."""
    given = dict(zip(names, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
    if given.keys() - names or len(given) < len(call.args) + len(call.keywords):
        raise FormulaError("The arguments do not fit.")
    return given
