"""Numbers, names and tables as the terminal shows them."""

from collections.abc import Iterable, Sequence

from rich.table import Table


def printable(text: str) -> str:
    """Users' text, with anything that could steer a terminal spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def microseconds(time_us: float) -> str:
    return f"{time_us:,.2f} us" if time_us < 1000 else f"{time_us:,.0f} us"


def byte_size(nbytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if nbytes < 1024 or unit == "GiB":
            break
        nbytes /= 1024
    return f"{nbytes:,.1f}".removesuffix(".0") + f" {unit}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A column whose header starts with `>` or `<` is never wrapped, and is set to the right or the left."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        mark = header[:1] if header.startswith((">", "<")) else ""
        grid.add_column(
            header.removeprefix(mark), justify="right" if mark == ">" else "left", no_wrap=bool(mark), overflow="fold"
        )
    for row in rows:
        grid.add_row(*map(printable, row))
    return grid


def labelled(rows: Iterable[tuple[str, str]]) -> Table:
    """Labels down the left, each with its text beside it. Rows without text are left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in rows:
        if text:
            grid.add_row(label, printable(text))
    return grid
