"""What each chip supports, from the tables that the frontends run on."""

from collections.abc import Iterator

from benchmarks.markdown import table
from npusim.chips import Chip, load_chip, products
from npusim.chips.quantisers import TITLES
from npusim.frontends.directml.levels import TIERS, level_name
from npusim.reports.support import LEGEND, distinct_matrices, grouped
from npusim.studies.support import check, matrix, range_text


def parts() -> Iterator[str]:
    chips = [load_chip(product) for product in products()]
    yield from ("# Supported casts", "These are the tables that [`npusim check`](../how-to/check.md) answers from.")
    yield from ("## aclnn", LEGEND)
    yield from _matrices(chips, "aclnn")
    yield from ("### Guaranteed ranges", "Other inputs get the chain's value and an `inexact-range` warning.")
    yield _ranges(chips)
    yield from ("## vector", "The modes of each Cast instruction. For another pair, `check` looks for a chain.")
    yield from (_modes(chips, "vector"), *(f"On `{chip.name}`: {chip.remark}" for chip in chips if chip.remark))
    yield from ("## asc2", LEGEND)
    yield from _matrices(chips, "asc2")
    yield from ("## scalar", _modes(chips, "scalar"))
    able = [chip.name for chip in chips if check("int8", "int16", chip=chip, api="reinterpret")]
    yield from ("## reinterpret", f"A GlobalTensor takes any other type on {', '.join(able)}, and on no other product.")
    yield from ("## directml", "Any two types of a tier make a pair, on every product that has aclnnCast.")
    rows = (
        (level_name(level), " to ".join(dict.fromkeys(map(str, (ranks[0], ranks[-1])))), " ".join(map(str, types)))
        for level, ranks, types in TIERS
    )
    yield table(("From feature level", "Dimensions", "Types"), rows)
    yield from ("## Quantisers", _quantisers(chips))


def _quantisers(chips: list[Chip]) -> str:
    rows = []
    for operator, title in TITLES.items():
        offered = grouped((chip.name, chip.quantisers[operator]) for chip in chips if operator in chip.quantisers)
        for each, names in offered.items():
            blocks = each.block_rows and f"blocks of {each.block_rows} by {each.block_columns}"
            rows.append((title, ", ".join(names), each.sources, each.targets, each.scales or blocks))
    return table(("Operator", "Products", "From", "To", "Scales"), rows)


def _matrices(chips: list[Chip], api: str) -> Iterator[str]:
    for grid, names in distinct_matrices({chip.name: matrix(chip, api=api) for chip in chips}).items():
        yield f"**{', '.join(names)}**\n\n```text\n{grid}\n```"


def _ranges(chips: list[Chip]) -> str:
    promises = grouped(
        (chip.name, (src.name, dst.name, range_text(low, high)))
        for chip in chips
        for (src, dst), (low, high) in chip.aclnn.exact_ranges.items()
    )
    return table(("From", "To", "Inputs", "Products"), ((*row, ", ".join(names)) for row, names in promises.items()))


def _modes(chips: list[Chip], api: str) -> str:
    """A column for each set of products with the same table."""
    matrices = {chip.name: matrix(chip, api=api) for chip in chips}
    pairs = [pair for pair in matrices[chips[0].name] if any(each[pair] for each in matrices.values())]
    columns = grouped((name, tuple(" ".join(each[pair].modes) for pair in pairs)) for name, each in matrices.items())
    rows = ((src.name, dst.name, *cells) for (src, dst), *cells in zip(pairs, *columns, strict=True))
    return table(("From", "To", *(", ".join(names) for names in columns.values())), rows)
