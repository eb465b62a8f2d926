"""The products, their SoCs and their parameters, from the chip files."""

from collections.abc import Iterator

from benchmarks.markdown import table
from npusim.chips import PARAMETERS, catalogue, load_chip, products

_INTRODUCTION = """Wherever a chip goes, give a product, a SoC, or the path of a [chip file](chip-files.md).
Names take any letter case, and a SoC may go without its prefix, as in `910B3`. Plain `910B` is refused: it is both a
first-generation SoC and what people call the A2 family. `cores` counts AI Cores on 310P and 910, and vector cores
elsewhere; an A3 is one die. Where profiles show other figures than the vendor's files, those are shipped."""


def parts() -> Iterator[str]:
    yield from ("# Products and parameters", _INTRODUCTION, "## Products")
    rows = []
    for product in products():
        aliases = catalogue.shipped_file(catalogue.CONFIGS / f"{product}.toml").get("aliases", "").split()
        names = ", ".join(f"`{name}`" for name in aliases)
        rows.append((f"`{product}`", names, load_chip(product).architecture, ", ".join(catalogue.socs(product))))
    yield table(("Product", "Other names", "Architecture", "SoCs, the default first"), rows)

    yield "## Parameters"
    yield "`--set KEY=VALUE` changes any of them. `npusim chips NAME --sources` gives each value's basis and source."
    chips = [load_chip(name) for name in ("atlas-a2", "ascend-950pr")]
    rows = [
        (f"`{name}`", parameter.unit, *(_figure(getattr(chip, name)) for chip in chips), parameter.meaning)
        for name, parameter in PARAMETERS.items()
    ]
    yield table(("Parameter", "Unit", *(f">{chip.name}" for chip in chips), "Meaning"), rows)


def _figure(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:,.12g}"
