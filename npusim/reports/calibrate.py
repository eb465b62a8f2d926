"""A calibration, in the terminal."""

from rich.console import Group
from rich.text import Text

from npusim.chips import PARAMETERS
from npusim.reports.replay import caveats, section
from npusim.reports.text import counted, labelled, table
from npusim.studies.calibrate import Calibration


def calibration_report(calibration: Calibration, output: str) -> Group:
    headline = f"Median error {calibration.error_before:.1%} before, {calibration.error_after:.1%} after"
    launches = counted(calibration.held_out_launches, "launch", "launches")
    changes = [
        (name, f"{change.before:,g}", f"{change.after:,g}", PARAMETERS[name].unit, change.basis)
        for name, change in calibration.changes.items()
    ]
    unknown = calibration.undetermined
    return Group(
        Text.assemble((headline, "bold"), f", on {launches} left out of the fit"),
        labelled(_facts(calibration, output)),
        *section("Determined", table(["Parameter", ">Before", ">After", "Unit", "Basis"], changes), len(changes)),
        *section(
            "Not determined by this profile, so unchanged",
            table(["Parameter", "Needs"], unknown.items()),
            len(unknown),
        ),
    )


def _facts(calibration: Calibration, output: str) -> list[tuple[str, str]]:
    whole = calibration.held_out_whole_cases
    unseen = "no case is in both" if whole else "of the same few cases, so other sizes are untested"
    usage = "" if calibration.warning else f"; use it with --chip {output}"
    return [
        ("Mean error", f"{calibration.mean_error_before:.1%} before, {calibration.mean_error_after:.1%} after"),
        ("Warning", calibration.warning or ""),
        ("Fitted to", f"{counted(calibration.fitted_launches, 'other launch', 'other launches')}; {unseen}"),
        ("Wrote", f"{output}, which extends {calibration.base.soc}{usage}"),
        *caveats(calibration.skipped, calibration.notes),
    ]
