"""Read a formula's text into its response, covariates, offsets and structured terms. No data are needed."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from formulaic.parser.types import Token

from gcstan.errors import FormulaError, suggestion
from gcstan.expressions.expression import Expression
from gcstan.expressions.functions import FUNCTIONS, function_name
from gcstan.expressions.syntax import arguments, literal, parse
from gcstan.families.response import WEIGHTINGS
from gcstan.formula.algebra import MAX_ORDER, expand
from gcstan.formula.words import Word, error_at, find, joined, read_words, split, underlining
from gcstan.terms.registry import NAMES
from gcstan.terms.request import Call

_OPERATORS = {"+": "+", "-": "-", "*": "*", "/": "/", ":": ":", "^": "^", "**": "^", "%in%": "in"}
# Each response option's parameters, in order, and its usage.
_RESPONSE_OPTIONS = {
    "trunc": (("lb", "ub"), "trunc(lb=1), trunc(ub=9) or trunc(lb=1, ub=9)"),
    "cens": (("kind", "upper"), "cens(kind) or cens(kind, upper)"),
    "weights": (("n", "kind"), 'weights(n), weights(w, kind="survey") or weights(w, kind="power")'),
}


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """``(slopes | levels)``, or with ``||`` uncorrelated."""

    slopes: "Side"
    levels: "Side"
    correlated: bool
    text: str


# An offset is a Call too.
type Atom = Expression | Call | GroupTerm


@dataclass(frozen=True)
class Terms:
    """What a right side holds once its operators are applied. The intercept is the empty linear term."""

    linear: list[tuple[Expression, ...]]
    offsets: list[Expression]
    structured: list[Call | GroupTerm]


@dataclass(frozen=True)
class Side:
    """A right side as formulaic's tokens, and what each name among them stands for and where."""

    tokens: list[Token]
    atoms: dict[str, Atom]
    places: dict[str, Word]

    @property
    def has_dot(self) -> bool:
        return "." in self.tokens

    def terms(self, dot: Sequence[Sequence[Atom]] = ()) -> Terms:
        """Apply the operators. ``dot`` holds the terms that a dot stands for."""
        atoms = {_key(atom): atom for term in dot for atom in term} | self.atoms
        terms = Terms([], [], [])
        for keys in expand(self.tokens, [list(map(_key, term)) for term in dot]):
            factors = tuple(atom for key in keys if isinstance(atom := atoms[key], Expression))
            match [atoms[key] for key in keys]:
                case _ if len(factors) == len(keys):
                    terms.linear.append(factors)
                case [Call("offset", (expression,))]:
                    terms.offsets.append(expression)
                case [Call() | GroupTerm() as atom]:
                    terms.structured.append(atom)
                case _:
                    key = next(key for key in keys if not isinstance(atoms[key], Expression))
                    raise error_at(
                        self.places.get(key) or self.places["."],
                        "This term cannot be part of an interaction. For an effect that varies, "
                        "write s(x, by=z), mrf(region, by=z) or (1 + z|g).",
                    )
        return terms


@dataclass(frozen=True)
class Response:
    counts: Expression
    # By parameter: lb, ub, kind, upper and n.
    options: dict[str, Expression]
    weighting: str

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(c for e in (self.counts, *self.options.values()) for c in e.columns))


def read_formula(text: str) -> tuple[Response, Side]:
    """Read ``response ~ terms``."""
    words = read_words(text, "The formula", "y ~ x")
    if len(tildes := find(words, "~")) != 1:
        culprit = tildes[1] if tildes else joined(words)
        raise error_at(culprit, "A formula has one ~, between the response and the terms, as in y ~ x.")
    if words[0].text == "~":
        raise error_at(words[0], "The response is missing before ~.")
    left, right = split(words, "~")
    return _response(left), _side(right)


def read_predictor(text: str, name: str) -> Side:
    """Read the ``~ terms`` of the dispersion or of the zeros. The tilde is optional."""
    words = read_words(text, f"{name}=", "~ z")
    terms = words[words[0].text == "~" :]
    if find(terms, "~") or not terms:
        raise error_at(joined(words), f"{name}= takes terms without a response, such as '~ z'.")
    return _side(terms)


def _response(words: Sequence[Word]) -> Response:
    left, *rest = split(words, "|")
    if len(rest) > 1:
        raise error_at(
            joined(rest[1]), "Join the response's options with +, as in y | trunc(1) + weights(n)."
        )
    with underlining(joined(left)) as text:
        if not (counts := Expression.of(parse(text))).columns:
            raise FormulaError("The response must be a column of counts.")
    options, weighting, seen = {}, "frequency", set()
    for part in split(rest[0], "+") if rest else ():
        with underlining(joined(part)) as text:
            name, given = _response_option(parse(text))
            if name in seen:
                raise FormulaError(f"{name}() is given twice.")
            seen.add(name)
            if name == "weights" and "kind" in given:
                weighting = str(literal(given.pop("kind")))
            options.update({key: Expression.of(node) for key, node in given.items()})
    return Response(counts, options, weighting)


def _response_option(call: ast.expr) -> tuple[str, dict[str, ast.expr]]:
    name = function_name(call)
    if not isinstance(call, ast.Call) or name not in _RESPONSE_OPTIONS:
        hint = " For an exposure, add offset(log(E)) to the terms." if name == "rate" else ""
        raise FormulaError(f"The response's options are trunc(), cens() and weights().{hint}")
    parameters, usage = _RESPONSE_OPTIONS[name]
    with suppress(FormulaError):
        given = arguments(call, parameters)
        known = name != "weights" or "kind" not in given or literal(given["kind"]) in WEIGHTINGS
        if known and (parameters[0] in given or (name == "trunc" and given)):
            return name, given
    raise FormulaError(f"Write {usage}.")


def _side(words: Sequence[Word]) -> Side:
    if bars := find(words, "|", "||"):
        raise error_at(bars[0], "A group term needs its own brackets, as in y ~ x + (1|g).")
    _check_order(words)
    side = Side([], {}, {})
    for word in words:
        if word.is_symbol or _is_number(word):
            kind = "context" if word.text in ("(", ")") else "operator" if word.is_symbol else "value"
            token = Token(_OPERATORS.get(word.text, word.text), kind=kind)
        else:
            atom = _group(word) if word.text.startswith("(") else _atom(word)
            token = Token(_key(atom), kind="name")
            side.atoms[token.token] = atom
        side.tokens.append(token)
        side.places[token.token] = word
    return side


def _key(atom: Atom) -> str:
    """Equal for equal atoms, and unlike any number or symbol."""
    return f"{{{atom.text}}}"


def _is_number(word: Word) -> bool:
    return word.text.removeprefix(".")[:1].isdecimal()


def _check_order(words: Sequence[Word]) -> None:
    """Refuse what formulaic would misread, as ``x^2`` and ``2:x``, or would refuse without a remedy."""
    texts = ["^" if word.text == "**" else word.text for word in words]
    wants_term, depth = True, 0
    for word, before, text, after in zip(words, ["(", *texts], texts, [*texts[1:], ")"], strict=False):
        if word.is_symbol and text not in (".", "(", ")", *_OPERATORS):
            raise error_at(
                word,
                "This cannot stand between terms. Put a calculation inside I(...), "
                "and an unusual name in `backticks`.",
            )
        if text == "^" and before not in (")", "."):
            raise error_at(word, "Between terms, ^ crosses them, as in (a + b)^2. For a power, write I(x^2).")
        if before == "^" and (text not in map(str, range(1, MAX_ORDER + 1)) or after == "^"):
            raise error_at(word, f"After ^ comes the highest order of interaction, from 1 to {MAX_ORDER}.")
        intercept = text in ("0", "1") and {before, after} <= {"+", "-", "(", ")"}
        if _is_number(word) and before != "^" and not intercept:
            raise error_at(
                word,
                "A number is no term, apart from 1 and 0 for the intercept. Put a calculation inside I(...), "
                "and a name that starts with a digit in `backticks`.",
            )
        depth += (text == "(") - (text == ")")
        if depth and (text == "0" or (before, text) == ("-", "1")):
            raise error_at(word, "Remove the intercept outside the brackets, as in y ~ 0 + x.")
        starts_term = not word.is_symbol or text in (".", "(")
        if starts_term and not wants_term:
            raise error_at(word, "A + is missing before this. Put a name with spaces in `backticks`.")
        if wants_term and not starts_term and not (text in ("+", "-") and before in ("(", "+")):
            raise error_at(word, "A term is missing before this.")
        wants_term = text == "(" or text in _OPERATORS
    if wants_term:
        raise error_at(words[-1], "A term is missing after this.")


def _atom(word: Word) -> Expression | Call:
    with underlining(word) as text:
        tree = parse(text[1:-1] if text.startswith("{") else text)
        name, terms = function_name(tree), (*NAMES, "offset")
        if not isinstance(tree, ast.Call) or name not in terms:
            if name is not None and name not in FUNCTIONS and (near := suggestion(name, terms)):
                raise FormulaError(f"There is no term {name}().{near}")
            return Expression.of(tree)
        if name == "offset" and (len(tree.args) != 1 or tree.keywords):
            raise FormulaError("offset() takes one expression, as in offset(log(expected)).")
        given = tuple(map(Expression.of, tree.args))
        options = {str(keyword.arg): _option(keyword.value) for keyword in tree.keywords}
        return Call(name, given, options, f"{name}({', '.join(e.text for e in given)})", ast.unparse(tree))


def _option(node: ast.expr) -> object:
    with suppress(FormulaError):
        return literal(node)
    return Expression.of(node)


def _group(word: Word) -> GroupTerm:
    if len(bars := find(word.inner, "|", "||")) != 1:
        raise error_at(bars[1] if bars else word, "A group term has one bar, as in (1 + x|g) or (1 + x||g).")
    left, right = split(word.inner, bars[0].text)
    slopes, levels = _side(left), _side(right)
    for side, own in ((slopes, left), (levels, right)):
        if side.has_dot or not all(isinstance(atom, Expression) for atom in side.atoms.values()):
            raise error_at(joined(own), "A group term may hold only columns and functions of them.")
    if not slopes.terms().linear:
        raise error_at(joined(left), "This group term has no intercept and no slope.")
    if not any(levels.terms().linear):
        raise error_at(joined(right), "A grouping column must follow the bar, as in (1|g).")
    return GroupTerm(slopes, levels, bars[0].text == "|", f"{slopes.tokens}{bars[0].text}{levels.tokens}")
