"""Writes docs/accuracy.md and docs/performance.md, or only the pages and sections that are named."""

import click

from benchmarks import accuracy, performance


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["accuracy", "performance", *performance.SECTIONS]))
def main(parts: tuple[str, ...]) -> None:
    for part in parts or ("accuracy", "performance"):
        click.echo(f"Measuring {part}")
        if part == "accuracy":
            accuracy.write()
        else:
            performance.write(performance.SECTIONS if part == "performance" else [part])


if __name__ == "__main__":
    main()
