from typing import Any

import click

from npusim.chips import load_chip
from npusim.cli.artefacts import Artefacts, operator_options, show_findings
from npusim.cli.options import (
    pair_and_shape_options,
)
from npusim.cli.output import show, show_json
from npusim.operators import estimate
from npusim.reports.summary import cast_report


@click.command()
@pair_and_shape_options(required=True)
@operator_options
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
