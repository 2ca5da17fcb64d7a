"""What gcstan raises and warns. The command line prints these without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class GcstanError(Exception):
    """A problem that the user can act on. The message names the cause and the remedy.

    >>> try:
    ...     gcstan.Model("pods ~ does", plants)
    ... except gcstan.GcstanError as error:
    ...     print(error)
    The table has no column 'does'. Did you mean 'dose'?
    """


class FormulaError(GcstanError, ValueError):
    """The formula is malformed or asks for something that does not exist."""


class DataError(GcstanError, ValueError):
    """A table, graph or saved fit cannot be used as it is."""


class ModelError(GcstanError, ValueError):
    """The family, priors, method and options do not go together."""


class ToolchainError(GcstanError, RuntimeError):
    """CmdStan or its compiler is missing or broken."""


class FitError(GcstanError, RuntimeError):
    """An engine could not produce a posterior."""


class GcstanWarning(UserWarning):
    """A result exists but needs the user's attention.

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=gcstan.GcstanWarning):
    ...     fit.effect("s(pollution)", at=80)
    Traceback (most recent call last):
    gcstan.errors.GcstanWarning: pollution goes outside its fitted range, ...
    """


def some(values: Iterable[object], limit: int = 5) -> str:
    """List the first few values for a message, and count the rest."""
    shown = [repr(str(value)) if isinstance(value, str) else str(value) for value in values]
    rest = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def suggestion(word: str, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest choices, or nothing."""
    by_folded = {str(choice).casefold(): choice for choice in choices}
    near = [repr(by_folded[match]) for match in get_close_matches(word.casefold(), by_folded, cutoff=0.7)]
    return f" Did you mean {' or '.join(near)}?" if near else ""


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
