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
            chip.title,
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
        table(("chip", "product", "default SoC", ">cores", ">MHz", ">UB", ">L2", ">GB/s"), rows),
        "",
        "`npusim chips NAME` shows a chip's parameters and its other SoCs.",
    )


def chip_report(chip: Chip, with_sources: bool) -> Group:
    rows = []
    for name, row in chip_parameters(chip).items():
        value = str(row["value"]).lower() if isinstance(row["value"], bool) else f"{row['value']:.12g}"
        rows.append((name, value, row["unit"], row["basis"] or "", row["source" if with_sources else "meaning"] or ""))
    facts = [
        ("Chip", f"{chip.name}: {chip.title}"),
        ("SoC", f"{chip.soc}, architecture {chip.architecture}"),
        ("Other SoCs", ", ".join(soc for soc in socs(chip.product) if soc != chip.soc)),
        ("Note", chip.remark),
    ]
    headers = ("parameter", ">value", "unit", "basis", "source" if with_sources else "meaning")
    return Group(labelled(facts), "", table(headers, rows))
