"""Tables with columns, as kubectl prints them."""

from collections.abc import Sequence

from rollsure.output.text import plain


def columns(rows: Sequence[Sequence[object]], *, gap: int = 3) -> list[str]:
    """The lines of a table, with columns as kubectl prints them."""
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) + gap for column in zip(*cells, strict=True)]
    return ["".join(map(str.ljust, row, widths)).rstrip() for row in cells]
