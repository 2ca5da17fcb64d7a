"""What the commands share in taking their arguments."""

import argparse
import csv
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from gcstan.cli.output import note
from gcstan.errors import ModelError

if TYPE_CHECKING:
    from gcstan.fitted import Fit
    from gcstan.inputs.table import TableFile

RISK_OPTIONS = ("term", "kind", "threshold", "baseline", "adjust")


class Parser(argparse.ArgumentParser):
    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        # argparse would take the value of --suppressed '-=0', or of --at -5,0, for an option.
        joined: list[str] = []
        for text in sys.argv[1:] if args is None else args:
            takes_it = joined[-1:] in (["--suppressed"], ["--at"])
            joined.append(f"{joined.pop()}={text}" if takes_it else text)
        return super().parse_known_args(joined, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See '{self.prog} --help'.\n")


type Commands = argparse._SubParsersAction[Parser]
type Run = Callable[[argparse.Namespace], int | None]


def add_command(commands: Commands, name: str, run: Run, purpose: str) -> Parser:
    """Register a command. ``run`` may return an exit status."""
    parser = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    parser.set_defaults(run=run)
    return parser


def add_table_command(commands: Commands, name: str, run: Run, purpose: str) -> Parser:
    """Register a command that prints a table about a saved fit."""
    parser = add_command(commands, name, run, purpose)
    add_fit(parser)
    add_format(parser)
    return parser


def add_estimate_command(commands: Commands, name: str, run: Run, purpose: str) -> Parser:
    """Register a command that prints summaries of a saved fit's draws."""
    parser = add_table_command(commands, name, run, purpose)
    add_prob(parser)
    parser.add_argument(
        "--draws", action="store_true", help="print the draws, one a row, not their summaries"
    )
    return parser


def add_prob(parser: Parser) -> None:
    parser.add_argument("--prob", type=float, metavar="P", help="what an interval holds (default: 0.95)")


def add_suppressed(group: argparse._ActionsContainer) -> None:
    meaning = "what a word among the counts stands for: '<5=1:4', '100+=100:' or '-=0'; may be repeated"
    add_pairs(group, "suppressed", suppressed_word, "WORD=COUNTS", meaning)


def add_pairs(
    group: argparse._ActionsContainer, name: str, split: Callable[[str], object], metavar: str, purpose: str
) -> None:
    """An option that may be repeated. ``split`` makes a key and a value of each."""
    group.add_argument(f"--{name}", action="append", default=[], type=split, metavar=metavar, help=purpose)


def add_risk_options(parser: Parser) -> None:
    parser.add_argument("--kind", help="of risk: total (the default), or residual for the map alone")
    parser.add_argument("--threshold", type=float, metavar="X", help="for exceedance (default: 1)")
    parser.add_argument("--baseline", type=float, metavar="X", help="the rate that counts as a risk of 1")
    purpose = "the covariates to standardise for; none gives crude risks"
    parser.add_argument("--adjust", nargs="*", metavar="COLUMN", help=purpose)


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that the user set. The defaults are the library's."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def add_fit(parser: Parser) -> None:
    parser.add_argument("fit", metavar="FIT", help="a file saved by 'gcstan fit --out'")


def add_format(parser: Parser) -> None:
    parser.add_argument(
        "--format", choices=("table", "csv", "json"), default="table", help="csv and json are not rounded"
    )


def add_reader_options(parser: Parser) -> None:
    group = parser.add_argument_group("reading the table", "Needed only when a message asks for them.")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, '.' or ','")
    group.add_argument("--dates", choices=("dmy", "mdy"), help="whether the day or the month comes first")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")


def table_file(arguments: argparse.Namespace) -> "TableFile":
    from gcstan.inputs.table import TableFile

    return TableFile(arguments.data, arguments.encoding, arguments.decimal, arguments.dates, arguments.sheet)


def load_fit(path: str) -> "Fit":
    """Load a fit, and repeat its verdict if nothing drawn from it should be trusted."""
    from gcstan.fitted import load

    fit = load(path)
    if not fit.trustworthy:
        note(f"Warning: {path}: {fit.verdicts.convergence}")
    return fit


def _labelled(text: str, form: str | None = None) -> tuple[Any, str]:
    """Split at the first = outside brackets. Without a ``form`` to ask for, the label may be absent."""
    depth = 0
    for place, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == "=" and depth == 0:
            return text[:place].strip(), text[place + 1 :].strip()
    if form is None:
        return None, text
    raise argparse.ArgumentTypeError(f"write {form}, not {text!r}")


def labelled_prior(text: str) -> tuple[str, str]:
    return _labelled(text, "LABEL=PRIOR, such as 'alpha=PCDispersion(3)'")


def labelled_number(text: str) -> tuple[str, float]:
    label, value = _labelled(text, "LABEL=NUMBER, such as smoking=0.1")
    try:
        return label, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{value!r} in {text!r} is not a number") from None


def setting(text: str, form: str | None = "COLUMN=VALUE, such as dose=2") -> tuple[Any, str | list[str]]:
    """A column and one value, or a list of them if there are commas outside double quotes."""
    column, values = _labelled(text, form)
    found = [
        value.strip() for value in next(csv.reader([" ".join(values.splitlines())], skipinitialspace=True))
    ]
    return column, found[0] if len(found) == 1 else found


def point(text: str) -> tuple[str | None, str | list[str]]:
    """A `setting` whose column may go without saying."""
    return setting(text, None)


def suppressed_word(text: str) -> tuple[str, tuple[int, int | None]]:
    """Split WORD=COUNT, WORD=LOW:HIGH or WORD=LOW: at the last =, since the word may be <=5."""
    if not (found := re.fullmatch(r"(.*)= *([0-9]+) *(?:: *([0-9]*) *)?", text)):
        raise argparse.ArgumentTypeError(
            f"write WORD=COUNTS, as in '<5=1:4', '100+=100:' or '-=0', not {text!r}"
        )
    word, low, high = found.groups(default=found[2])
    return word.strip(), (int(low), int(high) if high else None)


def named(text: str) -> tuple[str | None, str]:
    """Split [NAME=]VALUE. The = may also be part of a file's name."""
    name, equals, value = text.partition("=")
    return (name.strip(), value) if equals and not Path(text).exists() else (None, text)


def map_setting(name: str, text: str) -> str | float:
    """The value of an option of `read_graph`, which checks its range."""
    try:
        return int(text) if name == "first" else float(text) if name == "snap" else text
    except ValueError:
        raise ModelError(
            f"--{name} takes {'0 or 1' if name == 'first' else 'a number'}, not {text!r}."
        ) from None


def unique[Key, Value](pairs: Iterable[tuple[Key, Value]], option: str) -> dict[Key, Value]:
    found: dict[Key, Value] = {}
    for key, value in pairs:
        if key in found:
            raise ModelError(f"{option} is given twice{'' if key is None else f' for {key!r}'}.")
        found[key] = value
    return found
