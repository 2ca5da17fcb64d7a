import contextlib
import re
import unicodedata

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gcstan.errors import DataError, FormulaError, GcstanError
from gcstan.expressions.expression import Expression
from gcstan.expressions.syntax import quote
from gcstan.formula.build import build_specification
from gcstan.formula.reader import read_formula
from tests.formula.tables import CHAIN, DATA, columns


@pytest.mark.parametrize(
    ("formula", "message", "culprit"),
    [
        ("y ~ x +", "A term is missing after", "+"),
        ("y ~ x + * z", "A term is missing before", "*"),
        ("y ~ x z", r"A \+ is missing", "z"),
        ("y ~ x (1|g)", r"A \+ is missing", "(1|g)"),
        ("y ~ log(x", "never closed", "("),
        ("y ~ x)", "no matching", ")"),
        ("y ~ `x", "quote is never closed", "`"),
        ("y + x", "has one ~", "y + x"),
        ("y ~ x ~ z", "has one ~", "~"),
        ("~ x", "response is missing", "~"),
        ("y ~", "missing beside", "~"),
        ("3 ~ x", "must be a column", "3"),
        ("y ~ x + 1|g", "own brackets", "|"),
        ("y ~ (1|g|h)", "one bar", "|"),
        ("y ~ (1|)", "missing beside", "|"),
        ("y ~ (0|g)", "no intercept and no slope", "0"),
        ("y ~ (x|1)", "grouping column", "1"),
        ("y ~ (s(x)|g)", "only columns", "s(x)"),
        ("y ~ x + x^2", r"write I\(x\^2\)", "^"),
        ("y ~ (x + z)^99", "highest order", "99"),
        ("y ~ x/100", "A number is no term", "100"),
        ("y ~ (0 + x)", "outside the brackets", "0"),
        ("y ~ x > 1", "inside I", ">"),
        ("y ~ data$x", "backticks", "$"),
        ("y ~ s(x):g", "by=z", "s(x)"),
        ("y ~ x*offset(E)", "interaction", "offset(E)"),
        ("y ~ offset(E, z)", "one expression", "offset(E, z)"),
        ("y ~ ofset(E)", "Did you mean 'offset'", "ofset(E)"),
        ("y ~ sqr(z)", "Did you mean 'sqrt'", "sqr(z)"),
        ("y ~ bs(x, 2)", r"Write bs\(x, df=5\)", "bs(x, 2)"),
        ("y ~ ns(x, 3, knots=[1])", "Write ns", "ns(x, 3, knots=[1])"),
        ("y ~ cr(x)", "at least 3", "cr(x)"),
        ("y ~ cc(x, 4)", r"write s\(x\)", "cc(x, 4)"),
        ("y ~ log(z, 2)", "takes 1 argument", "log(z, 2)"),
        ("y ~ log(poly(x, 2))", "inside another", "log(poly(x, 2))"),
        ("y ~ poly(x, z)", r"poly\(x, degree\)", "poly(x, z)"),
        ("y ~ C(g, contr.SAS)", r"Write C\(x\)", "C(g, contr.SAS)"),
        ("y ~ I(x > 1 & z > 2)", "its own brackets", "I(x > 1 & z > 2)"),
        ("y ~ s(x, k=5, k=6)", "given twice", "s(x, k=5, k=6)"),
        ("y | rate(E) ~ x", r"offset\(log\(E\)\)", "rate(E)"),
        ("y | trunc() ~ x", r"Write trunc\(lb=1\)", "trunc()"),
        ("y | trunc(low=1) ~ x", r"Write trunc\(lb=1\)", "trunc(low=1)"),
        ("y | trunc(1, lb=1) ~ x", r"Write trunc\(lb=1\)", "trunc(1, lb=1)"),
        ("y | weights(k) + weights(E) ~ x", "given twice", "weights(E)"),
        ("y | trunc(1) | weights(k) ~ x", r"with \+", "weights(k)"),
    ],
)
def test_a_malformed_formula_is_underlined(formula, message, culprit):
    with pytest.raises(FormulaError, match=message) as caught:
        build_specification(formula, DATA)
    *_, line, marks = str(caught.value).splitlines()
    assert line[marks.index("^") : len(marks)] == culprit


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (None, "must be text"),
        (" ", "must be text"),
        (DATA, "not a DataFrame"),
        ("y ~ (log(z))^2", "crossed with itself"),
        ("y ~ x*x", "crossed with itself"),
        ("y ~ I(x > 1 & k)", "not a condition"),
        ("y ~ log('z')", "is no number"),
        ("y ~ I(k == '2')", "does not hold text"),
        ("y ~ C(g, base='q')", "no level 'q'"),
        ("y ~ C(g, levels=['a', 'b'])", "does not list the level 'c'"),
        ("y ~ x + y", "is the response"),
        ("y ~ s(x, k=knots)", "cannot see variables"),
        ("y ~ C(g, base='')", r"Write C\(x\)"),
        ("y ~ " + ":".join(f"I(x^{k})" for k in range(9)), "at most 8 variables"),
        ("y ~ 0", "no intercept and no terms"),
        ("y ~ offset(poly(x, 2))", "one number a row"),
        ("y ~ (x + z + E + g + h + k)^8", "more than 50,000"),
        ("y ~ I(" + "-" * 5000 + "x)", "too long|not a valid"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nested more than"),
        ("y ~ x" + " + x" * 20_000, "more than 20,000 words"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_refusals(formula, message):
    with pytest.raises(FormulaError, match=message):
        build_specification(formula, DATA)


@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}, 'w')",
        "np.save({path!r}, x)",
        "x.to_csv({path!r})",
        "I(x).to_csv({path!r})",
        "__import__('pathlib').Path({path!r}).touch()",
        "I([open({path!r}, 'w') for v in x])",
        "I((lambda: open({path!r}, 'w'))())",
        "C(g, open({path!r}, 'w'))",
        "I(x[0])",
    ],
)
def test_no_text_is_run_as_code(code, tmp_path):
    code = code.format(path=str(tmp_path / "made"))
    for formula in (
        "y ~ {}",
        "y ~ s(x, k={})",
        "y ~ (1|{})",
        "{} ~ x",
        "y | weights({}) ~ x",
        "y ~ offset({})",
    ):
        with pytest.raises(FormulaError):
            build_specification(formula.format(code), DATA)
    # As it would arrive from a saved fit.
    with pytest.raises(FormulaError):
        Expression(code).numbers(DATA)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", ["9**9**9", "1" + "0" * 400, "1/0"], ids=["tower", "long", "pole"])
def test_huge_numbers_are_merely_infinite(number):
    with pytest.raises(DataError, match="not a finite number"):
        build_specification(f"y ~ I(x + {number})", DATA)


@pytest.mark.parametrize("name", ["DATA", "np", "log", "name"])
def test_only_the_table_supplies_values(name):
    with pytest.raises(DataError, match=f"no column '{name}'"):
        build_specification(f"y ~ I(x*{name})", DATA)


@pytest.mark.parametrize(
    ("terms", "labels"),
    [
        ("(1|g)", ["1|g"]),
        ("( x | g )", ["1 + x|g"]),
        ("(x - 1|g)", ["0 + x|g"]),
        ("(1 + log(z)||g)", ["1 + log(z)||g"]),
        ("(1|g/h) + (1|g)", ["1|g", "1|g:h"]),
        ("s( x, k = 8 ) + s(x,k=8) + te(z, E, k=c(4, 5))", ["s(x)", "te(z, E)"]),
        ("s(x) + s(z) - s(x)", ["s(z)"]),
    ],
)
def test_structured_terms_and_their_labels(terms, labels):
    assert [term.label for term in build_specification(f"y ~ {terms}", DATA).terms] == labels


def test_a_long_sum_of_terms_is_read():
    _, side = read_formula("y ~ a:b + " + " + ".join(f"x{j}" for j in range(1200)))
    assert len(side.terms().linear) == 1202


WORDS = "y x z g k . 0 1 2 1.5 'a' `x` ~ + + - * : / ^ | || ( ( ) ) { } [ ] , = > &"
WORDS += " log( s( bs( cr( % # C( I( poly( offset( k="


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.sampled_from(["", "y ~ ", "y ~ x + ", "y | ", "y ~ (1|"]),
    st.lists(st.sampled_from(WORDS.split()), max_size=7).map(" ".join) | st.text(max_size=12),
)
def test_any_text_gives_a_model_or_our_own_error(start, rest):
    formula = start + rest + ")" * max(0, (start + rest).count("(") - rest.count(")"))
    with contextlib.suppress(GcstanError):
        assert np.isfinite(build_specification(formula, DATA).designs["mean"].data).all()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text(min_size=1, max_size=8) | st.text("`'\"|~+(), .\\#1a", min_size=1, max_size=8))
def test_any_column_name_works_in_backticks(name):
    name = unicodedata.normalize("NFC", name).strip()
    assume(name and name not in ("y", "Intercept", "alpha"))
    data = DATA[["y", "z"]].rename(columns={"z": name})
    found = columns(f"y ~ . + log({quote(name)})", data)
    assert list(found.columns) == ["Intercept", name, f"log({quote(name)})"]
    np.testing.assert_allclose(found.iloc[:, 1:].T, [DATA.z, np.log(DATA.z)])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.randoms(use_true_random=False))
def test_spacing_changes_nothing(random):
    formula = "y|trunc(ub=50)~poly(x,2)*h+I(z^2)+(1+z|g)+mrf(region,scale=FALSE)+offset(log(E))"
    spaced = "".join(word + random.choice(["", " ", "\n", "\t "]) for word in re.findall(r"\w+|.", formula))
    first, second = (build_specification(text, DATA, graph=CHAIN) for text in (formula, spaced))
    assert first.slices == second.slices
    assert first.predictors[0].linear.labels == second.predictors[0].linear.labels


ARITHMETIC = st.recursive(
    st.sampled_from(["x", "z", "2", "0.5"]),
    lambda inner: (
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/"]), inner).map(" ".join)
        | inner.map("({})".format)
        | inner.map("-{}".format)
        | inner.map("({})**2".format)
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(ARITHMETIC)
def test_arithmetic_is_that_of_pandas(text):
    expected = DATA.eval(f"0*x + ({text}) + 0", engine="python") if "x" in text or "z" in text else None
    assume(expected is not None and np.isfinite(expected).all())
    np.testing.assert_allclose(Expression(text.replace("**", "^")).numbers(DATA), expected, rtol=1e-12)
