"""`npusim replay`"""

import click

from npusim.chips import load_chip
from npusim.cli.options import cache_option, chip_options, json_option
from npusim.cli.output import progress_bar, show, show_json
from npusim.reports.replay import replay_report
from npusim.studies.replay import replay


@click.command("replay", short_help="Compare a profile's times with simulated ones.")
@click.argument("profile", metavar="PROFILE")
@chip_options()
@click.option("--what-if", multiple=True, metavar="CHIP", help="Also give the total on this chip. May be repeated.")
@cache_option
@json_option
def command(
    profile: str, chip: str, overrides: dict[str, str], what_if: tuple[str, ...], cache: str | None, as_json: bool
) -> None:
    """Simulate a profile's casts and quantisers beside their measured times.

    PROFILE is the profiler's folder, its kernel_details.csv or op_summary_*.csv, or its database. --chip is the chip
    that it was taken on. Each launch's state of L2 is inferred from the kernels before it, unless --cache names it.
    """
    with progress_bar() as bar:
        found = replay(
            profile,
            chip=load_chip(chip, overrides),
            what_if=what_if,
            cache=cache or "auto",
            track=lambda cases: bar.track(cases, description="Simulating"),
        )
        answer = found.to_dict(lambda cases: bar.track(cases, description="Warm and dirty")) if as_json else None
    if answer:
        show_json(answer)
    else:
        show(replay_report(found))
