from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import click

from npusim.chips import load_chip
from npusim.cli.artefacts import Artefacts, artefact_options, tell_written
from npusim.cli.options import chip_options, finding_options, json_option, round_option, scale_options, tuning_options
from npusim.cli.output import cleaning_up_if_killed, progress_bar, show, show_json
from npusim.errors import UsageError
from npusim.files import refuse_overwriting
from npusim.files.models import model_inputs
from npusim.reports.findings import findings_report
from npusim.reports.launches import launches_dict, merged_findings
from npusim.reports.quantize import comparison_report, model_report
from npusim.studies.executors import dask_executor
from npusim.studies.models.formats import FORMATS
from npusim.studies.models.quantize import QuantisedModel, compare_schemes, quantize_model

# What --compare has no use for, by the option's name.
_OF_ONE_SCHEME = {
    "to": "--to",
    "scale": "--scale",
    "mode": "--round",
    "symmetric": "--asymmetric",
    "algorithm": "--algorithm",
    "output": "--output",
    "format": "--format",
}


@click.command(short_help="Quantise a model's weights, or compare schemes.")
@click.argument("model")
@click.option("--to", metavar="TYPE", help="int8, int4, an 8-bit float, mxfp8 or mxfp4.")
@scale_options
@round_option
@click.option("--compare", metavar="SCHEMES", help="Rank schemes, such as int8/row,int4/group:64,mxfp4.")
@click.option("--include", multiple=True, metavar="GLOB", help="Quantise these tensors too. May be repeated.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Skip these tensors. The longer pattern wins.")
@click.option("-o", "--output", metavar="DIR", help="Write a new folder that other tools load.")
@click.option(
    "--format", type=click.Choice(list(FORMATS)), help="The format of --output.  [default: compressed-tensors]"
)
@click.option("--all", "every_tensor", is_flag=True, help="List every tensor, not only the worst.")
@click.option("--from", "src", metavar="TYPE", help="The type of a raw dump, of raw codes or of numbers in text.")
@click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="Local processes for shards.  [default: 1]")
@click.option("--scheduler", metavar="ADDRESS", help="Run shards on this Dask cluster, which must see the same files.")
@chip_options()
@tuning_options
@finding_options
@artefact_options
@json_option
def command(
    model: str, compare: str | None, scheduler: str | None, every_tensor: bool, as_json: bool, **options: Any
) -> None:
    """Quantise a model's Linear weights for a chip, or compare schemes on them.

    MODEL is a tensor file, a folder, the index of its shards, or a name on Hugging Face. Embeddings, norms and the
    output head are left alone unless --include names them. The default scale is row, or mx for a 4-bit float.
    """
    artefacts = Artefacts.take(options, model_inputs(model))
    refuse_overwriting([], [options["output"], artefacts.emit, artefacts.timeline, artefacts.html])
    chip = load_chip(options.pop("chip"), options.pop("overrides"))
    options = {name: value for name, value in options.items() if value is not None}
    _check_choices(options, compare, artefacts)
    if compare and every_tensor:
        raise UsageError("--all lists one scheme's tensors. With --compare, --html draws each layer's error.")
    if scheduler and "jobs" in options:
        raise UsageError("--jobs counts local processes, and --scheduler runs elsewhere. Drop one.")
    if options.get("format") == "fp8" and "/" not in options["to"]:
        options.setdefault("scale", "block:128x128")
    cluster = dask_executor(scheduler) if scheduler else nullcontext()
    with cleaning_up_if_killed(), cluster as executor, progress_bar() as bar:
        task = bar.add_task("Quantising", total=1)
        options |= {"chip": chip, "executor": executor, "progress": lambda done: bar.update(task, completed=done)}
        outcomes = compare_schemes(model, compare, **options) if compare else [quantize_model(model, **options)]
    tell_written(options.get("output"))
    if artefacts.html:
        from npusim.reports.html.schemes import write_schemes_page

        write_schemes_page(model, outcomes, artefacts.html)
        tell_written(artefacts.html)
    if not compare:
        replace(artefacts, html=None).write(list(outcomes[0].results.values()), list(outcomes[0].results))
        _show_model(outcomes[0], every_tensor, as_json)
    elif as_json:
        show_json({"chip": chip.name, "rows": [outcome.to_row() for outcome in outcomes]})
    else:
        show(comparison_report(outcomes))


def _check_choices(options: dict[str, Any], compare: str | None, artefacts: Artefacts) -> None:
    if compare:
        given = [flag for name, flag in _OF_ONE_SCHEME.items() if name in options]
        if artefacts.emit or artefacts.timeline:
            given.append("--emit" if artefacts.emit else "--timeline")
        if given:
            raise UsageError(f"{given[0]} is for one scheme, and --compare ranks several. Drop one of them.")
    elif "to" not in options:
        raise UsageError("Name a type with --to, such as --to int8, or schemes to rank with --compare.")
    elif "format" in options and "output" not in options:
        raise UsageError("--format describes the folder that --output writes. Add --output DIR.")


def _show_model(outcome: QuantisedModel, every_tensor: bool, as_json: bool) -> None:
    results, names = list(outcome.results.values()), list(outcome.results)
    findings = [*merged_findings(results, names), *outcome.findings]
    if as_json:
        totals = {
            "scheme": str(outcome.scheme),
            "bytes": outcome.nbytes,
            "statistics": outcome.statistics.to_dict(),
            "left_alone": [entry.name for entry in outcome.left_alone],
            "findings": [finding.to_dict() for finding in findings],
        }
        show_json(launches_dict(results, outcome.chip.name, names) | totals)
        return
    show(model_report(outcome, every_tensor))
    if findings:
        show("", findings_report(findings))
