"""The shipped chips, and one chip's parameters with the evidence for each."""

from typing import Any

from rich.console import Group

from npusim.chips import PARAMETERS, Chip, socs
from npusim.reports.text import byte_size, labelled, table


def chip_outline(chip: Chip) -> dict[str, Any]:
    names = "name title product soc architecture cores clock_mhz ub_bytes l2_bytes memory_gbs"
    return {name: getattr(chip, name) for name in names.split()} | {"socs": socs(chip.product)}


def chip_parameters(chip: Chip) -> dict[str, dict[str, Any]]:
    described = {}
    for name, parameter in PARAMETERS.items():
        evidence = chip.evidence.get(name)
        described[name] = {
            "value": getattr(chip, name),
            "unit": parameter.unit,
            "meaning": parameter.meaning,
            "basis": evidence and evidence.basis,
            "source": evidence and evidence.source,
        }
    return described


def catalogue_report(chips: list[Chip]) -> Group:
    rows = [
        (
            chip.name,
            chip.soc,
            str(chip.cores),
            f"{chip.clock_mhz:g}",
            byte_size(chip.ub_bytes),
            byte_size(chip.l2_bytes),
            f"{chip.memory_gbs:,.0f}",
        )
        for chip in chips
    ]
    return Group(
        table(("chip", "default SoC", ">cores", ">MHz", ">UB", ">L2", ">GB/s"), rows),
        "",
        "`npusim chips NAME` shows a chip's parameters and its other SoCs.",
    )


def chip_report(chip: Chip, with_sources: bool) -> Group:
    rows = []
    for name, row in chip_parameters(chip).items():
        note = row["source" if with_sources else "meaning"]
        rows.append((name, _figure(row["value"], row["unit"]), row["basis"] or "", note or ""))
    facts = [
        ("Chip", f"{chip.name}: {chip.title}"),
        ("SoC", f"{chip.soc}, architecture {chip.architecture}"),
        ("Other SoCs", ", ".join(soc for soc in socs(chip.product) if soc != chip.soc)),
        ("Note", chip.remark),
    ]
    headers = ("<parameter", "<value", "<basis", "source" if with_sources else "meaning")
    return Group(labelled(facts), "", table(headers, rows))


def _figure(value: float, unit: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if unit == "bytes":  # in the largest unit that is exact, as --set takes it
        for power, name in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
            if value and value % 2**power == 0:
                return f"{value // 2**power:.0f} {name}"
    return f"{value:.12g} {unit}".removesuffix(" count")
