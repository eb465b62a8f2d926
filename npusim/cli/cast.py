import os
from dataclasses import asdict
from typing import Any

import click

from npusim.chips import load_chip
from npusim.cli.artefacts import Artefacts, operator_options, show_findings, tell_written
from npusim.cli.output import cleaning_up_if_killed, progress_bar, show, show_json
from npusim.files.models import model_inputs
from npusim.files.tensors import is_tensor_file_name
from npusim.reports.checkpoint import checkpoint_report
from npusim.reports.histogram import ErrorHistogram
from npusim.reports.launches import launches_dict, merged_findings
from npusim.reports.summary import cast_report
from npusim.runtime import Result
from npusim.studies.checkpoint import cast_file


@click.command(short_help="Cast a tensor or a checkpoint: bits, cycles and errors.")
@click.argument("file")
@click.option("--to", required=True, metavar="TYPE", help="The destination type.")
@click.option("--from", "src", metavar="TYPE", help="The type of a raw dump, of raw codes or of numbers in text.")
@click.option("-o", "--output", metavar="PATH", help="Write a file, in the format of its suffix, or a folder.")
@operator_options
def command(file: str, to: str, output: str | None, as_json: bool, **options: Any) -> None:
    """Cast a tensor or a checkpoint: its bits, its cycles, and what it did to the numbers.

    FILE is .npy, .npz, .safetensors, .bin, .csv or .txt. It may also be a model's folder, the index of its shards, or
    its name on Hugging Face. Weights that are stored with scales are dequantised first.
    """
    is_model = os.path.isdir(file) or not is_tensor_file_name(file)
    writes_folder = is_model and output and not is_tensor_file_name(output)
    artefacts = Artefacts.take(options, model_inputs(file), [] if writes_folder else [output])
    chip = load_chip(options.pop("chip"), options.pop("overrides"))
    histogram = ErrorHistogram()
    with cleaning_up_if_killed(), progress_bar() as bar:
        task = bar.add_task("Casting", total=1)

        def on_tensor(result: Result, done: float) -> None:
            nonlocal histogram
            bar.update(task, completed=done)
            if artefacts.html and result.data:
                histogram += ErrorHistogram.of(*result.data)

        outcome = cast_file(file, to, output=output, chip=chip, on_tensor=on_tensor, **options)
    results = list(outcome.results.values())
    names = list(outcome.results) if outcome.is_checkpoint else []
    tell_written(output)
    artefacts.write(results, names or None, histogram=histogram, findings=merged_findings(results, names))
    if as_json:
        totals = {"statistics": outcome.statistics.to_dict(), "left_alone": [e.name for e in outcome.left_alone]}
        if outcome.dequantised:
            totals["dequantised"] = outcome.dequantised
        other_way = {"other_way": asdict(outcome.other_way)} if outcome.other_way else {}
        show_json(launches_dict(results, chip.name, names) | totals | other_way)
        return
    if len(outcome.entries) == len(results) == 1 and not outcome.dequantised:
        show(cast_report(results[0], outcome.other_way))
    else:
        show(checkpoint_report(outcome))
    show_findings(results, names)
