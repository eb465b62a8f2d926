from typing import Any

import click

from npusim.chips import load_chip
from npusim.cli.artefacts import Artefacts, artefact_options, show_findings
from npusim.cli.options import cast_options, chip_options, finding_options, json_option, tuning_options
from npusim.cli.output import show, show_json
from npusim.frontends.operator import estimate
from npusim.reports.summary import cast_report


@click.command()
@click.option("--from", "src", required=True, metavar="TYPE", help="The source type.")
@click.option("--to", required=True, metavar="TYPE", help="The destination type.")
@click.option("--shape", required=True, metavar="SHAPE", help="Such as 4096x4096, 4096,4096 or 16M.")
@chip_options()
@cast_options
@tuning_options
@finding_options
@artefact_options
@json_option
def command(src: str, to: str, shape: str, as_json: bool, **options: Any) -> None:
    """Time a cast of any size, without data."""
    artefacts = Artefacts.take(options)
    chip = load_chip(options.pop("chip"), options.pop("overrides"))
    result = estimate(src, to, shape, chip=chip, **options)
    artefacts.write([result])
    if as_json:
        show_json(result.to_dict())
    else:
        show(cast_report(result))
        show_findings([result])
