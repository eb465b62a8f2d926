import click

from npusim.chips import load_chip, products
from npusim.cli.options import chip_options, json_option
from npusim.cli.output import show, show_json
from npusim.reports.chips import catalogue_report, chip_outline, chip_parameters, chip_report


@click.command()
@click.argument("name", required=False)
@chip_options(default=None, without="all products")
@click.option("--sources", is_flag=True, help="Show where each figure comes from.")
@json_option
def command(name: str | None, chip: str | None, overrides: dict[str, str], sources: bool, as_json: bool) -> None:
    """List the chips, or show one chip's parameters.

    NAME is a product, a SoC or a chip file. Any parameter shown can be changed with --set.
    """
    if chosen := name or chip:
        one = load_chip(chosen, overrides)
        if as_json:
            show_json(chip_outline(one) | {"parameters": chip_parameters(one)})
        else:
            show(chip_report(one, sources))
        return
    chips = [load_chip(product, overrides) for product in products()]
    if as_json:
        show_json({"chips": [chip_outline(each) for each in chips]})
    else:
        show(catalogue_report(chips))
