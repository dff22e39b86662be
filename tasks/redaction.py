"""Keeping secrets and recorded values out of exceptions, whose text Prefect stores where `prune` cannot reach."""

import sys
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import wraps
from typing import Concatenate, cast

from evidence_schema.errors import StoreError
from rehearing.config.secrets import masked
from rehearing.errors import UserError
from rehearing.report.escaping import printable

type _Step[**P, R] = Callable[Concatenate[str, P], R]

_WITHHELD = "Its text may quote evidence, so it is only on the standard error of the run's process."


class UnexpectedError(Exception):
    """Stands in for any exception that is neither the user's nor the store's. A note holds its stack."""


def redact_errors[**P, R](step: _Step[P, R]) -> _Step[P, R]:
    """Raise the step's errors without the config's secrets. The step's first parameter is the config's path.

    The text of an unexpected error goes to standard error alone. The step's own UserErrors must quote no evidence.
    """
    return _redacting(step, _stand_in)


def withhold_errors[**P, R](step: _Step[P, R]) -> _Step[P, R]:
    """As `redact_errors`, for a step that reads evidence: a UserError's text is withheld too."""

    def stand_in(error: Exception, config: str, place: str) -> Exception:
        if not isinstance(error, UserError):
            return _stand_in(error, config, place)
        _print(str(error), config)
        return UserError(f"The run stopped at an error in {place}. {_WITHHELD}")

    return _redacting(step, stand_in)


def _redacting[**P, R](step: _Step[P, R], stand_in: Callable[[Exception, str, str], Exception]) -> _Step[P, R]:
    @wraps(step)
    def redacted(config: str, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return step(config, *args, **kwargs)
        except UnexpectedError:
            raise
        except Exception as error:
            clean = stand_in(error, config, step.__name__)
        raise clean from None  # out here it has no link to the original, and shows none to an error of the caller's

    return cast(_Step[P, R], redacted)


def _stand_in(error: Exception, config: str, place: str) -> Exception:
    if isinstance(error, StoreError):
        return StoreError(masked(str(error), config))
    if isinstance(error, UserError):
        return UserError(masked(str(error), config))
    if isinstance(error, InterruptedError | CancelledError):
        return UnexpectedError("The run had already stopped.")
    _print("".join(traceback.format_exception(error)), config)
    clean = UnexpectedError(f"{type(error).__name__}: unexpected, in {place}. {_WITHHELD}")
    clean.add_note("".join(traceback.format_tb(error.__traceback__)))
    return clean


def _print(text: str, config: str) -> None:
    print(printable(masked(text, config)), file=sys.stderr, flush=True)
