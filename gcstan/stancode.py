"""Assemble a Stan program from template fragments and the functions in ``stan/`` that they call."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

_PACKAGE = Path(__file__).parent
# From the start of a line with its comments, to the first closing brace that starts a line.
_FUNCTION = re.compile(r"^(?:(?://|/\*| \*).*\n)*[a-z].*? (\w+)\((?:.*\n)*?\}\n", re.MULTILINE)
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_CALL = re.compile(r"(\w+)\(")


@dataclass(frozen=True)
class StanPart:
    """One part's share of a program.

    ``template`` is a file in ``templates/`` that defines a macro for each program block it adds to, such as
    ``data()`` and ``model()``. ``shape`` holds its template variables and decides the source;
    ``data`` never does.
    """

    template: str
    shape: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)


def source_folder(name: str) -> Path:
    """``stan`` or ``templates``: inside the package in a wheel, beside it in a checkout."""
    return _PACKAGE / name if (_PACKAGE / name).is_dir() else _PACKAGE.parent / name


def functions_for(code: str) -> str:
    """The functions that this code calls, directly or not, as the body of a functions block."""
    needed: set[str] = set()
    pending = [code]
    while pending:
        called = _CALL.findall(_COMMENT.sub("", pending.pop()))
        names = {name + suffix for name in called for suffix in ("", "_lpdf", "_lpmf")}
        for name in (names & _library().keys()) - needed:
            needed.add(name)
            pending.append(_library()[name])
    return "\n".join(source for name, source in _library().items() if name in needed)


def render_program(parts: Iterable[StanPart], heading: str) -> str:
    """A self-contained program. Within each block, the parts speak in the order given."""
    environment = _environment()
    modules = [
        environment.get_template(f"{part.template}.stan.jinja").make_module(dict(part.shape))
        for part in parts
    ]
    page = environment.get_template("program.stan.jinja")
    body = page.render(heading=heading, parts=modules, library="")
    return page.render(heading=heading, parts=modules, library=functions_for(body))


def program_data(parts: Iterable[StanPart]) -> dict[str, Any]:
    return {name: np.asarray(value)[()] for part in parts for name, value in part.data.items()}


@cache
def _library() -> dict[str, str]:
    """The source of each function in ``stan/``, with its comment and its overloads."""
    library: dict[str, str] = {}
    for file in sorted(source_folder("stan").rglob("*.stan")):
        for found in _FUNCTION.finditer(file.read_text(encoding="utf-8")):
            library[found[1]] = f"{library.get(found[1], '')}\n{found[0]}".lstrip("\n")
    return library


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(source_folder("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
