"""What the package imports is declared, and `run` takes only a Python that it can be installed on."""

import ast
import re
import runpy
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def canonical(requirement):
    return re.sub("[_.]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = set(map(canonical, project["dependencies"] + project["optional-dependencies"]["maps"]))
    imported = set()
    for path in (ROOT / "gcstan").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"gcstan"}
    assert "numpy" in libraries
    assert not [name for name in libraries if not declared & set(map(canonical, providers[name]))]


@pytest.mark.parametrize(
    ("version", "free_threaded", "taken"),
    [("3.11", 0, False), ("3.12", 0, True), ("3.14", 0, True), ("3.14", 1, False), ("3.15", 0, False)],
)
def test_run_takes_a_python_that_has_wheels(monkeypatch, version, free_threaded, taken):
    has_wheels = runpy.run_path(str(ROOT / "run"))["has_wheels"]
    monkeypatch.setattr(sysconfig, "get_python_version", lambda: version)
    monkeypatch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": free_threaded}.get)
    assert has_wheels() == taken
