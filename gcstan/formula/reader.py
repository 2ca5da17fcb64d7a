"""Read a formula's text into its response, covariates, offsets and structured terms. No data are needed."""

import ast
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gcstan.errors import FormulaError
from gcstan.families.response import WEIGHTINGS
from gcstan.formula.algebra import MAX_ORDER, expand
from gcstan.formula.expression import Expression
from gcstan.formula.functions import FUNCTIONS, checked_names, function_name
from gcstan.formula.tokens import (
    Token,
    closing,
    error_at,
    find,
    literal,
    parse_tree,
    quote,
    split,
    suggestion,
    tokenize,
)
from gcstan.terms.registry import NAMES

_OPERATORS = {"+": "+", "-": "-", "*": "*", "/": "/", ":": ":", "^": "^", "**": "^", "%in%": "%in%"}
# Each response option's parameters, in order, and its usage.
_RESPONSE_OPTIONS = {
    "trunc": (("lb", "ub"), "trunc(lb=1), trunc(ub=9) or trunc(lb=1, ub=9)"),
    "cens": (("kind", "upper"), "cens(kind) or cens(kind, upper)"),
    "weights": (("n",), 'weights(n), weights(w, kind="survey") or weights(w, kind="power")'),
}
_MAX_TOKENS = 20_000


@dataclass(frozen=True, eq=False)
class Offset:
    expression: Expression


@dataclass(frozen=True, eq=False)
class Structured:
    """A call such as ``s(x, k=10)``."""

    name: str
    arguments: tuple[Expression, ...]
    options: dict[str, Any]
    text: str


@dataclass(frozen=True, eq=False)
class Group:
    """``(slopes | levels)``, or with ``||`` uncorrelated."""

    slopes: "Side"
    levels: "Side"
    correlated: bool


type Atom = Expression | Offset | Structured | Group


@dataclass(frozen=True)
class Terms:
    """What a right side holds once its operators are applied. The intercept is the empty linear term."""

    linear: tuple[tuple[Expression, ...], ...]
    offsets: tuple[Expression, ...]
    structured: tuple[Structured | Group, ...]
    # Each term's text, but for the intercept and the offsets.
    written: tuple[str, ...]


@dataclass(frozen=True)
class Side:
    """A right side: its operators over aliases, and what each alias stands for and where."""

    skeleton: str
    atoms: dict[str, Atom]
    places: dict[str, Sequence[Token]]

    @property
    def has_dot(self) -> bool:
        return "." in self.skeleton

    def terms(self, dot: Iterable[str] = ()) -> Terms:
        """Apply the operators. ``dot`` holds the columns that a dot stands for."""
        atoms = dict(self.atoms)
        known = {atom.text: alias for alias, atom in atoms.items() if isinstance(atom, Expression)}
        # C(g) takes the place of g.
        recoded = {a.column for a in atoms.values() if isinstance(a, Expression) and a.function == "C"}
        dotted = []
        for text in (quote(column) for column in dot if self.has_dot and column not in recoded):
            dotted.append(known.get(text, f"v{len(atoms)}"))
            atoms.setdefault(dotted[-1], Expression(text))
        linear, offsets, structured, written = [], [], [], []
        for term in expand(self.skeleton, dotted):
            factors = tuple(atom for alias in term if isinstance(atom := atoms[alias], Expression))
            match [atoms[alias] for alias in term]:
                case _ if len(factors) == len(term):
                    linear.append(factors)
                    written.append(":".join(f"{{{factor.text}}}" for factor in factors))
                case [Offset(expression)]:
                    offsets.append(expression)
                case [Structured() | Group() as atom]:
                    structured.append(atom)
                    written.append(" ".join(token.text for token in self.places[term[0]]))
                case _:
                    alias = next(alias for alias in term if not isinstance(atoms[alias], Expression))
                    raise error_at(
                        self.places[alias],
                        "This term cannot be part of an interaction. For an effect that varies, "
                        "write s(x, by=z), mrf(region, by=z) or (1 + z|g).",
                    )
        return Terms(tuple(linear), tuple(offsets), tuple(structured), tuple(filter(None, written)))


@dataclass(frozen=True)
class Response:
    counts: Expression
    # By parameter: lb, ub, kind, upper and n.
    options: dict[str, Expression]
    weighting: str = "frequency"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(c for e in (self.counts, *self.options.values()) for c in e.columns))


def read_formula(text: str) -> tuple[Response, Side]:
    """Read ``response ~ terms``."""
    tokens = _tokens(text, "The formula", "y ~ x")
    if len(tildes := find(tokens, "~")) != 1:
        culprit = tokens[tildes[1] : tildes[1] + 1] if tildes else tokens
        raise error_at(culprit, "A formula has one ~, between the response and the terms, as in y ~ x.")
    if tildes[0] == 0:
        raise error_at(tokens[:1], "The response is missing before ~.")
    left, right = split(tokens, "~")
    return _response(left), _side(right)


def read_predictor(text: str, name: str, repeated: Sequence[str] = ()) -> Side:
    """Read the ``~ terms`` of the dispersion or of the zeros. The tilde is optional.

    A dot stands for the ``repeated`` terms, those of the counts.
    """
    tokens = _tokens(text, f"{name}=", "~ z")
    start = int(tokens[0].text == "~")
    if find(tokens[start:], "~") or start == len(tokens):
        raise error_at(tokens, f"{name}= takes terms without a response, such as '~ z'.")
    whole = tokenize(f"({' + '.join(repeated) or 1})")
    return _side([own for token in tokens[start:] for own in (whole if token.text == "." else [token])])


def _tokens(text: object, what: str, example: str) -> list[Token]:
    if not isinstance(text, str) or not text.strip():
        given = repr(text) if isinstance(text, str | None) else f"a {type(text).__name__}"
        raise FormulaError(f"{what} must be text such as {example!r}, not {given}.")
    # Tables normalise their column names the same way.
    tokens = tokenize(unicodedata.normalize("NFC", text))
    if len(tokens) > _MAX_TOKENS:
        raise FormulaError(f"{what} has more than {_MAX_TOKENS:,} words. A dot stands for all other columns.")
    return tokens


def _response(tokens: Sequence[Token]) -> Response:
    counts, *rest = split(tokens, "|")
    if len(rest) > 1:
        raise error_at(rest[1], "Join the response's options with +, as in y | trunc(lb=1) + weights(n).")
    response, seen = Response(_expression(parse_tree(counts), counts), {}), set()
    if not response.counts.columns:
        raise error_at(counts, "The response must be a column of counts.")
    for part in split(rest[0], "+") if rest else ():
        call = parse_tree(part)
        name = function_name(call)
        if not isinstance(call, ast.Call) or name not in _RESPONSE_OPTIONS:
            hint = " For an exposure, add offset(log(E)) to the terms." if name == "rate" else ""
            raise error_at(part, f"The response's options are trunc(), cens() and weights().{hint}")
        if name in seen:
            raise error_at(part, f"{name}() is given twice.")
        seen.add(name)
        parameters, usage = _RESPONSE_OPTIONS[name]
        given = dict(zip(parameters, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
        if name == "weights" and getattr(given.get("kind"), "value", None) in WEIGHTINGS:
            response = replace(response, weighting=str(literal(given.pop("kind"))))
            call = ast.Call(call.func, call.args, [k for k in call.keywords if k.arg != "kind"])
        complete = parameters[0] in given or (name == "trunc" and given)
        if not complete or given.keys() - parameters or len(given) < len(call.args) + len(call.keywords):
            raise error_at(part, f"Write {usage}.")
        response.options.update({key: _expression(node, part) for key, node in given.items()})
    return response


def _side(tokens: Sequence[Token]) -> Side:
    if bars := find(tokens, "|", "||"):
        raise error_at([tokens[bars[0]]], "A group term needs its own brackets, as in y ~ x + (1|g).")
    pieces = list(_pieces(tokens))
    _check_order(pieces)
    words, atoms, places = [], {}, {}
    aliases: dict[str, str] = {}
    for piece in pieces:
        if len(piece) == 1 and piece[0].kind != "name":
            words.append(_OPERATORS.get(piece[0].text, piece[0].text))
            continue
        key, atom = _atom(piece)
        words.append(aliases.setdefault(key, f"v{len(aliases)}"))
        atoms[words[-1]], places[words[-1]] = atom, piece
    return Side(" ".join(words), atoms, places)


def _pieces(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """Single tokens, but with each call, group term and {expression} in one piece."""
    start = 0
    while start < len(tokens):
        token, stop = tokens[start], start
        if token.kind == "name" and start + 1 < len(tokens) and tokens[start + 1].text == "(":
            adjacent = tokens[start + 1].start == token.start + len(token.text)
            if adjacent or token.text in (*NAMES, *FUNCTIONS, "offset"):
                stop = closing(tokens, start + 1)
        elif token.text in ("(", "{"):
            end = closing(tokens, start)
            if token.text == "{" or find(tokens[start + 1 : end], "|", "||"):
                stop = end
        yield tokens[start : stop + 1]
        start = stop + 1


def _check_order(pieces: list[Sequence[Token]]) -> None:
    """Terms and operators must alternate. formulaic would say so too, but in terms of the aliases."""
    words = [
        "term" if len(piece) > 1 or piece[0].kind == "name" else _OPERATORS.get(piece[0].text, piece[0].text)
        for piece in pieces
    ]
    wants_term, depth = True, 0
    for piece, before, word, after in zip(pieces, ["(", *words], words, [*words[1:], ")"], strict=False):
        number = word != "term" and piece[0].kind == "number"
        if not (number or word in ("term", ".", "(", ")") or word in _OPERATORS):
            raise error_at(piece, "This cannot stand between terms. Put a calculation inside I(...).")
        if word == "^" and before not in (")", "."):
            raise error_at(
                piece, "Between terms, ^ crosses them, as in (a + b)^2. For a power, write I(x^2)."
            )
        if before == "^" and (word not in map(str, range(1, MAX_ORDER + 1)) or after == "^"):
            raise error_at(piece, f"After ^ comes the highest order of interaction, from 1 to {MAX_ORDER}.")
        if number and before != "^" and not (word in ("0", "1") and {before, after} <= {"+", "-", "(", ")"}):
            raise error_at(
                piece,
                "A number is no term, apart from 1 and 0 for the intercept. Put a calculation inside I(...), "
                "and a name that starts with a digit in `backticks`.",
            )
        depth += (word == "(") - (word == ")")
        if depth and (word == "0" or (before, word) == ("-", "1")):
            raise error_at(piece, "Remove the intercept outside the brackets, as in y ~ 0 + x.")
        starts_term = number or word in ("term", ".", "(")
        if starts_term and not wants_term:
            raise error_at(piece, "A + is missing before this. Put a name with spaces in `backticks`.")
        if wants_term and not starts_term and not (word in ("+", "-") and before in ("(", "+")):
            raise error_at(piece, "A term is missing before this.")
        wants_term = word == "(" or word in _OPERATORS
    if wants_term:
        raise error_at(pieces[-1], "A term is missing after this.")


def _atom(tokens: Sequence[Token]) -> tuple[str, Atom]:
    """An atom, and text that is the same for equal atoms."""
    if tokens[0].text == "(":
        return " ".join(token.text for token in tokens), _group(tokens[1:-1])
    if tokens[0].text == "{" and len(tokens) == 2:
        raise error_at(tokens, "These braces are empty.")
    tree = parse_tree(tokens[1:-1] if tokens[0].text == "{" else tokens)
    name, text = function_name(tree), ast.unparse(tree)
    if isinstance(tree, ast.Call) and name == "offset":
        if len(tree.args) != 1 or tree.keywords:
            raise error_at(tokens, "offset() takes one expression, as in offset(log(expected)).")
        return text, Offset(_expression(tree.args[0], tokens))
    if isinstance(tree, ast.Call) and name in NAMES:
        arguments = tuple(_expression(node, tokens) for node in tree.args)
        options = {str(keyword.arg): _option(keyword.value, tokens) for keyword in tree.keywords}
        return text, Structured(str(name), arguments, options, text)
    if name is not None and name not in FUNCTIONS and (near := suggestion(name, [*NAMES, "offset"])):
        raise error_at(tokens[:1], f"There is no term {name}().{near}")
    return text, _expression(tree, tokens)


def _group(tokens: Sequence[Token]) -> Group:
    bars = find(tokens, "|", "||")
    if len(bars) > 1:
        raise error_at([tokens[bars[1]]], "A group term has one bar, as in (1 + x|g) or (1 + x||g).")
    left, right = split(tokens, tokens[bars[0]].text)
    slopes, levels = _side(left), _side(right)
    for side, own in ((slopes, left), (levels, right)):
        if side.has_dot or not all(isinstance(atom, Expression) for atom in side.atoms.values()):
            raise error_at(own, "A group term may hold only columns and functions of them.")
    if not slopes.terms().linear:
        raise error_at(left, "This group term has no intercept and no slope.")
    if not any(levels.terms().linear):
        raise error_at(right, "A grouping column must follow the bar, as in (1|g).")
    return Group(slopes, levels, tokens[bars[0]].text == "|")


def _option(node: ast.expr, tokens: Sequence[Token]) -> object:
    try:
        return literal(node)
    except ValueError:
        return _expression(node, tokens)


def _expression(node: ast.expr, tokens: Sequence[Token]) -> Expression:
    try:
        checked_names(node)
    except FormulaError as error:
        raise error_at(tokens, str(error)) from None
    return Expression(ast.unparse(node))
