"""Reading and writing the small text files that users give and get."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from rehearing.errors import UserError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 (at byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise UserError(f"{path} is not a file name in this locale. Use a UTF-8 locale, or rename it.") from None


def read_json(path: Path, parse_float: Callable[[str], float] = float) -> Any:
    text = read_text(path)
    try:
        return json.loads(text, parse_float=parse_float)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None


def private(path: str, flags: int) -> int:
    """An opener for `open`: what holds evidence is readable by its owner only."""
    return os.open(path, flags, 0o600)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """The file, emptied. One that is new is private."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "wb", opener=private) as file:
            yield file
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from None


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode(errors="backslashreplace"))
