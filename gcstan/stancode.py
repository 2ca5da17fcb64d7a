"""Where the Stan sources live, and how a part of a model says what it adds to a program."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent


@dataclass(frozen=True)
class StanPart:
    """One part's share of a program.

    ``template`` is a file in ``templates/`` that defines a macro for each program block it adds to:
    ``data()``, ``transformed_data()``, ``parameters()``, ``transformed_parameters()``, ``model()``.
    ``shape`` holds its template variables and decides the source; ``data`` never does.
    ``functions`` names files in ``stan/``, without their suffix.
    """

    template: str
    shape: Mapping[str, Any] = field(default_factory=dict)
    functions: tuple[str, ...] = ()
    data: Mapping[str, Any] = field(default_factory=dict)


def source_folder(name: str) -> Path:
    """``stan`` or ``templates``: inside the package in a wheel, beside it in a checkout."""
    return _PACKAGE / name if (_PACKAGE / name).is_dir() else _PACKAGE.parent / name


def function_source(names: Iterable[str]) -> str:
    """The named files of ``stan/``, each once, as the body of a functions block."""
    files = (source_folder("stan") / f"{name}.stan" for name in dict.fromkeys(names))
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def render_program(parts: Iterable[StanPart]) -> str:
    """Assemble a self-contained program. Within each block, the parts speak in the order given."""
    parts = list(parts)
    environment = _environment()
    return str(
        environment.get_template("program.stan.jinja").render(
            functions=function_source(name for part in parts for name in part.functions),
            parts=[environment.get_template(part.template).make_module(part.shape) for part in parts],
        )
    )


@cache
def _environment() -> Any:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(source_folder("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
