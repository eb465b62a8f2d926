from typing import Any

import click

from npusim.chips import load_chip
from npusim.cli.artefacts import Artefacts, operator_options, show_findings
from npusim.cli.options import pair_and_shape_options, scale_options
from npusim.cli.output import progress_bar, show, show_json
from npusim.reports.tune import tune_report
from npusim.studies.tune import tune


@click.command()
@pair_and_shape_options(required=True)
@scale_options
@operator_options
def command(src: str, to: str, shape: str, as_json: bool, **options: Any) -> None:
    """Find the fastest cores, tile and buffers for a cast.

    --cores, --tile and --buffers fix that setting, and the others are searched. --emit, --timeline and --html
    show the best tiling.
    """
    artefacts = Artefacts.take(options)
    chip = load_chip(options.pop("chip"), options.pop("overrides"))
    with progress_bar() as bar:
        task = bar.add_task("Tuning", total=None)
        tuning = tune(src, to, shape, chip=chip, progress=lambda: bar.advance(task), **options)
    artefacts.write([tuning.best])
    if as_json:
        show_json(tuning.to_dict())
    else:
        show(tune_report(tuning))
        show_findings([tuning.best])
