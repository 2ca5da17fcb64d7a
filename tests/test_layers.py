"""Imports point one way, wherever in a file they stand."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
# From the bottom up. A package or module may import from its own line and from those before it.
LAYERS = [
    {"arrays", "errors", "record"},
    {"limits", "linalg", "scratch", "threads"},
    {"output", "stancode", "tasks"},
    {"inputs"},
    {"toolchain"},
    {"expressions"},
    {"priors"},
    {"families"},
    {"terms"},
    {"specification"},
    {"formula"},
    {"latent"},
    {"engines"},
    {"printed", "saved", "simulation"},
    {"results"},
    {"plots"},
    {"fitted"},
    {"model"},
    {"studies"},
    {"cli"},
    {"__main__"},
]
ENGINES = ("engines.gibbs", "engines.laplace", "engines.nuts")
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "gcstan").rglob("*.py")
}


def imported(source):
    """The modules that a source imports, also inside functions and under TYPE_CHECKING."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                # The top of the package loads nothing until it is asked for more than its version.
                if inner != "gcstan.__version__":
                    names.add(inner if inner in FILES else node.module)
    return {name.removeprefix("gcstan.") for name in names if name in FILES}


IMPORTS = {name.removeprefix("gcstan."): imported(path.read_bytes()) for name, path in FILES.items()}


def package(module):
    return module.partition(".")[0]


def test_hidden_imports_are_seen():
    source = "if TYPE_CHECKING:\n import gcstan.model\ndef f():\n from gcstan.plots import maps\n"
    assert imported(source + "from gcstan import Fit, limits") == {"model", "plots.maps", "gcstan", "limits"}


def test_no_package_imports_from_a_later_layer():
    height = {name: i for i, layer in enumerate([*LAYERS, {"gcstan"}]) for name in layer}
    assert set(height) >= set(map(package, IMPORTS))
    pairs = [(module, other) for module, others in IMPORTS.items() for other in others]
    assert not [pair for pair in pairs if height[package(pair[0])] < height[package(pair[1])]]


def test_no_modules_import_each_other_in_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(IMPORTS)


def test_nothing_after_the_fit_reaches_into_an_engine_or_asks_for_one_by_name():
    after = [module for module in IMPORTS if package(module) in ("results", "plots", "fitted", "studies")]
    assert not {module for module in after for other in IMPORTS[module] if other.startswith(ENGINES)}
    for module in after:
        for node in ast.walk(ast.parse(FILES[f"gcstan.{module}"].read_bytes())):
            if isinstance(node, ast.Compare):
                words = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
                assert not words & {"gibbs", "laplace", "nuts"}, f"{module}, line {node.lineno}"


def test_a_fit_loads_no_plotting_and_no_sampler_until_it_needs_them():
    script = "import sys, gcstan; gcstan.Fit, gcstan.Model; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib", "cmdstanpy", "loky"} & set(loaded.split())
