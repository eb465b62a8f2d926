"""`npusim audit`"""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import click

from npusim.chips import Chip, load_chip, products
from npusim.cli.artefacts import check_outputs, tell_written
from npusim.cli.options import json_option, pairs_option
from npusim.cli.output import INTERRUPTED, progress_bar, show, show_json, tell
from npusim.cli.scripts import failure_status
from npusim.errors import UsageError
from npusim.files.disk import reading
from npusim.frontends.scripts import run_script
from npusim.pytorch.importing import require_torch
from npusim.reports.audit.sections import audit_dict
from npusim.reports.audit.terminal import audit_report
from npusim.studies.audit import Recording, record_casts


@click.command("audit", short_help="Report the casts that a PyTorch script would launch.")
@click.argument("script", metavar="SCRIPT.py")
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
@click.option(
    "--chip",
    "names",
    multiple=True,
    metavar="CHIP",
    help="A product, a SoC or a chip file. May be repeated.  [default: every product that has aclnnCast]",
)
@pairs_option("--set", "overrides", metavar="KEY=VALUE", help="Override a chip parameter.")
@click.option("--check-data", is_flag=True, help="Count the values that overflow, become NaN or flush to zero.")
@click.option("--top", type=click.IntRange(min=1), default=8, show_default=True, help="Rows in each table.")
@click.option("--html", metavar="FILE", help="Write the report as one self-contained page.")
@json_option
def command(
    script: str,
    arguments: tuple[str, ...],
    names: tuple[str, ...],
    overrides: dict[str, str],
    check_data: bool,
    top: int,
    html: str | None,
    as_json: bool,
) -> None:
    """Run a PyTorch script on the CPU, and report the casts that it would launch on each chip.

    The script may be written for a card, for CUDA or for the CPU, and ARGS become its sys.argv. The exit status is 1
    if a chip that was named cannot run some cast, or if the script fails. Ctrl-C stops the script, and reports its
    casts so far.
    """
    chips = [load_chip(name, overrides) for name in dict.fromkeys(names or products())]
    if not names:
        chips = [chip for chip in chips if chip.aclnn.types]
    with reading(script):  # before the wait for torch
        Path(script).read_bytes()
    if Path(script).suffix.lower() == ".ipynb":
        raise UsageError("audit takes a Python script. In a notebook, use `with npusim.record_casts() as recording:`.")
    check_outputs([html], [script], names)
    require_torch("npusim audit")
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        recording, status = _record(script, arguments, chips[0], check_data)
    with progress_bar() as bar:
        audits = [recording.on(chip) for chip in bar.track(chips, description="Timing")]
    failure = _failure(script, status)
    if html:
        from npusim.reports.html.audit import write_audit_html

        write_audit_html(recording, audits, html, Path(script).name, failure)
        tell_written(html)
    if as_json:
        show_json(audit_dict(recording, audits) | ({"error": failure} if failure else {}))
    else:
        if failure:
            tell(failure)
        show(audit_report(recording, audits, top, is_complete=not failure))
    is_refused = bool(names) and not all(audit.runs for audit in audits)
    click.get_current_context().exit(status or int(is_refused))


def _record(script: str, arguments: tuple[str, ...], chip: Chip, check_data: bool) -> tuple[Recording, int]:
    with record_casts(check_data=check_data, chip=chip) as recording:
        try:
            run_script(script, arguments, chip=chip)
        except (Exception, SystemExit) as error:
            return recording, failure_status(error)
        except KeyboardInterrupt:  # a few steps of a long training run have shown all its casts
            return recording, INTERRUPTED
    return recording, 0


def _failure(script: str, status: int) -> str:
    if not status:
        return ""
    ending = "was interrupted" if status == INTERRUPTED else f"failed, with status {status}"
    return f"{script} {ending}. These are its casts until then."
