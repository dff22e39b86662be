"""A plain table for the terminal, whose cells stay text."""

from collections.abc import Iterable, Sequence

from rich.table import Column, Table
from rich.text import Text

from rehearing.report.escaping import one_line
from rehearing.report.terminal import STYLES


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    made = Table(*(Column(Text(one_line(head)), overflow="fold") for head in heads), box=None, pad_edge=False)
    for row in rows:
        made.add_row(*(Text(one_line(str(cell)), style=STYLES.get(str(cell), "")) for cell in row))
    return made
