"""No formula can reach an attribute, a builtin or an import."""

import builtins
import sys
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gcstan.errors import FormulaError, GcstanError
from gcstan.formula.build import build_specification
from gcstan.saved import Unknown
from gcstan.saved.codec import decode
from tests.formula.tables import DATA

# `reached` is a harmless builtin, attribute and module that each test plants, and that notes its use.
REACHES = st.sampled_from(
    [
        "reached()",
        "reached(x)",
        "`reached`(x)",
        "ｒeached(x)",
        "np.reached(x)",
        "x.reached()",
        "(x).reached",
        "I(x) .reached",
        "'a'.reached",
        "getattr(x, 'reached')",
        "eval('reached()')",
        "__import__('reached')",
        "__builtins__['reached']()",
        "(lambda: reached())()",
        "[reached() for v in x]",
        "f'{reached()}'",
        "(v := reached())",
        "(log)(x)(reached)",
        "x # '\n + reached() + '",
    ]
)
AROUND = ["I(@)", "log(@)", "(@)", "-@", "x + @", "(@ > 1) & (x > 1)", "where(x > 1, @, 0)", "scale(@)"]
AROUND += [
    "poly(@, 2)",
    "poly(x, @)",
    "bs(x, knots=[@])",
    "C(g, @)",
    "C(g, contr.sum(@))",
    "log(*@)",
    "I(**@)",
]
CODE = st.recursive(
    REACHES, lambda inner: st.builds(str.replace, st.sampled_from(AROUND), st.just("@"), inner)
)
PLACES = ["y ~ @", "y ~ {@}", "@ ~ x", "y | trunc(ub=@) ~ x", "y | weights(k, kind=@) ~ x", "y ~ offset(@)"]
PLACES += ["y ~ s(@)", "y ~ s(x, by=@)", "y ~ s(x, k=c(@))", "y ~ (1|@)", "y ~ (@|g)", "y ~ x - I(@)"]


@pytest.fixture(scope="module")
def uses():
    seen = []

    class Finder:
        def find_spec(self, name, *_):
            seen.extend([name] * (name == "reached"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builtins, "reached", lambda *_: seen.append("builtin"), raising=False)
        patch.setattr("numpy.reached", lambda *_: seen.append("function"), raising=False)
        patch.setattr("pandas.Series.reached", property(lambda _: seen.append("attribute")), raising=False)
        patch.setattr(sys, "meta_path", [Finder(), *sys.meta_path])
        yield seen


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.sampled_from(PLACES), CODE)
def test_code_is_refused_wherever_it_stands(uses, place, code):
    with pytest.raises(FormulaError):
        build_specification(place.replace("@", code), DATA)
    with pytest.raises(FormulaError):
        build_specification("y ~ x", DATA, dispersion=f"~ I({code})")
    with pytest.raises(Unknown):
        decode({"kind": "expression", "text": code, "constants": {"kind": "named", "items": {}}}, {})
    assert not uses


@settings(derandomize=True, deadline=None, max_examples=300)
@example("''' ' ''' + reached() + ''' ' '''", 0, "")
@given(CODE, st.integers(0, 60), st.text("`'\"\\#.()[]{} \n%", max_size=2))
def test_broken_quoting_lets_nothing_through(uses, code, place, noise):
    with suppress(GcstanError):
        build_specification(f"y ~ I({code[:place]}{noise}{code[place:]})", DATA.assign(**{code: DATA.z}))
    assert not uses
