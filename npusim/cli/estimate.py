from typing import Any

import click

from npusim.chips import load_chip
from npusim.cli.artefacts import Artefacts, operator_options, show_findings
from npusim.cli.options import pair_and_shape_options, scale_options
from npusim.cli.output import show, show_json
from npusim.operators import estimate
from npusim.reports.summary import cast_report


@click.command()
@pair_and_shape_options(required=True)
@scale_options
@operator_options
def command(src: str, to: str, shape: str, as_json: bool, **options: Any) -> None:
    """Time a cast of any size, without data.

    With --scale, or --to mxfp8 or mxfp4, it times the quantiser. The scale static stands for one given value for each
    column; from a narrow type to a 16-bit float, that is AntiQuant.
    """
    artefacts = Artefacts.take(options)
    chip = load_chip(options.pop("chip"), options.pop("overrides"))
    result = estimate(src, to, shape, chip=chip, **options)
    artefacts.write([result])
    if as_json:
        show_json(result.to_dict())
    else:
        show(cast_report(result))
        show_findings([result])
