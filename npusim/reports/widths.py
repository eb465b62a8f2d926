"""Tables that give up their extras in a narrow terminal, rather than break names across lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions
from rich.table import Table


@dataclass(frozen=True)
class FirstThatFits:
    """`tables` run from the widest to the narrowest, which is shown if none fits."""

    tables: Sequence[Table]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table]:
        roomier = options.update_width(2 * options.max_width)  # rich caps what it measures at the room that it has
        fits = (each for each in self.tables if console.measure(each, options=roomier).maximum <= options.max_width)
        yield next(fits, self.tables[-1])
