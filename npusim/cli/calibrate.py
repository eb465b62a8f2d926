"""`npusim calibrate`"""

import click

from npusim.chips import load_chip
from npusim.cli.artefacts import check_outputs
from npusim.cli.options import chip_options, json_option
from npusim.cli.output import progress_bar, show, show_json, tell
from npusim.errors import UsageError
from npusim.reports.calibrate import calibration_report
from npusim.studies.calibrate import calibrate


@click.command("calibrate")
@click.argument("profile", metavar="PROFILE")
@click.option("--output", "-o", required=True, metavar="FILE.toml", help="The chip file to write.")
@chip_options()
@json_option
def command(profile: str, output: str, chip: str, overrides: dict[str, str], as_json: bool) -> None:
    """Fit a chip file to a profile of your own machine.

    PROFILE is as for replay. The file extends --chip. A third of the casts are left out, to measure the fit's error.
    """
    check_outputs([output], [profile], [chip])
    if not output.lower().endswith(".toml"):
        raise UsageError(f"A chip file's name ends in .toml, and {output} does not. Try --output my-chip.toml.")
    with progress_bar() as bar:
        task = bar.add_task("Fitting", total=None)
        calibration = calibrate(profile, chip=load_chip(chip, overrides), on_trial=lambda: bar.advance(task))
    calibration.write(output)
    if as_json:
        show_json({"output": output} | calibration.to_dict())
        if calibration.warning:
            tell(f"Warning: {calibration.warning}")
    else:
        show(calibration_report(calibration, output))
