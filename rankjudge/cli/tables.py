"""Tables in the terminal. No figure is ever split: names wrap, and columns go to another block."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from rankjudge.cli.output import plain, say

_GAP = 3  # between two columns
_WRAPPED = 26  # the width down to which text wraps before a column moves on


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)
) -> None:
    """The columns in `left` are text. The first of them, and any before it, name a row."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def longest(texts: Iterable[str]) -> int:
        return max((cell_len(line) for text in texts for line in text.split("\n")), default=0)

    names = [plain(name) for name in header]
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    held = [longest(row[at] for row in cells) for at in range(len(names))]
    full = [max(own, longest([name])) for own, name in zip(held, names, strict=True)]
    # In a pipe or a log, a row stays on one line.
    console = Console(width=None if sys.stdout.isatty() else sum(full) + _GAP * len(full) + 1)
    wrapped = min(_WRAPPED, console.width // 3)
    least = [
        max(min(own, wrapped) if at in left else own, min(longest(name.split()), wrapped))
        for at, (own, name) in enumerate(zip(held, names, strict=True))
    ]
    naming = min(left) + 1
    for number, block in enumerate(_blocks(least, naming, console.width - 1)):
        spare = console.width - 1 - sum(least[at] + _GAP for at in block)
        table = Table(box=box.SIMPLE_HEAD)
        for at in block:
            more = max(0, min(spare, full[at] - least[at]))
            spare -= more
            justify: Literal["left", "right"] = "left" if at in left else "right"
            width = least[at] + more
            table.add_column(Text(names[at]), justify=justify, width=width, overflow="fold")
        for row in cells:
            if not number or any(row[at] for at in block[naming:]):
                table.add_row(*(Text(row[at]) for at in block))
        with console.capture() as drawn:
            console.print(table)
        say("" if number else f"\n{title}")
        print("\n".join(line.rstrip() for line in drawn.get().splitlines()[1:-1]))


def _blocks(widths: Sequence[int], naming: int, room: int) -> Iterator[list[int]]:
    """As many columns as fit, each time after the `naming` columns that say which row it is."""
    block = list(range(naming))
    for column in range(naming, len(widths)):
        if len(block) > naming and sum(widths[at] + _GAP for at in (*block, column)) > room:
            yield block
            block = block[:naming]
        block.append(column)
    yield block
