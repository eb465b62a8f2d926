"""What `check` shows: one answer, one pair on several chips, a matrix, and the differences between two chips."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from rich.console import Group, RenderableType
from rich.text import Text

from npusim.numerics import TYPES, DType
from npusim.reports.text import counted, labelled, printable, table
from npusim.studies.support import Support

Answer = TypeVar("Answer")
Matrix = Mapping[tuple[DType, DType], Support]

_WORDS = {"native": "native", "chain": "chain", "aicpu": "AI CPU", "unsupported": "unsupported"}
_MARKS = {"native": "N", "chain": "C", "aicpu": "A", "unsupported": "."}
_STYLES = {"native": "green", "chain": "cyan", "aicpu": "yellow", "unsupported": "red"}
_SHORT_NAMES = {
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "hifloat8": "hif8",
    "float4_e2m1": "e2m1",
    "float4_e1m2": "e1m2",
    "bool": "bool",
}
LEGEND = "Rows are sources, columns destinations. N native, C chain, A AI CPU, . unsupported."


def answer_report(title: str, support: Support) -> Group:
    headline = Text.assemble(printable(title), ": ", (_WORDS[support.verdict], f"bold {_STYLES[support.verdict]}"))
    if support.verdict == "chain" and not support.supported:
        headline.append(", not one instruction")
    rows = ("Chain", " ".join(support.chain)), ("Modes", " ".join(support.modes)), ("Reason", support.reason)
    return Group(headline, labelled([*rows, ("Note", support.remark)]))


def chips_report(title: str, answers: Mapping[str, Support]) -> Group:
    """Chips that give the same answer share its reason."""
    rows = [
        (chip, _WORDS[support.verdict], " ".join(support.modes), " ".join(support.chain))
        for chip, support in answers.items()
    ]
    reasons = grouped((chip, _unnamed(support.reason, chip)) for chip, support in answers.items())
    notes = [(f"{', '.join(chips)}: {reason}") for reason, chips in reasons.items()]
    notes += _remarks(answers)
    able = sum(support.supported for support in answers.values())
    heading = Text(printable(f"{title}: supported on {able or 'none'} of {len(answers)} chips"), "bold")
    return Group(heading, table(("Chip", "Answer", "Modes", "Chain"), rows), "", *map(printable, notes))


def _unnamed(reason: str, chip: str) -> str:
    own, lead, others = reason.partition("Products that have it:")
    return own.replace(f" on {chip}", "").replace(chip, "It" if own.startswith(chip) else "it") + lead + others


def _remarks(answers: Mapping[str, Support]) -> list[str]:
    return [f"{chip}: {support.remark}" for chip, support in answers.items() if support.remark]


def grouped(answers: Iterable[tuple[str, Answer]]) -> dict[Answer, list[str]]:
    """The names, such as those of chips, that go with each answer."""
    names: dict[Answer, list[str]] = {}
    for name, answer in answers:
        names.setdefault(answer, []).append(name)
    return names


def matrix_text(matrix: Matrix) -> str:
    """A grid of marks, without the types that are cast to and from no other."""
    pairs = [(src, dst) for (src, dst), support in matrix.items() if support.outlook != "unsupported"]
    used = {dtype for src, dst in pairs if src is not dst for dtype in (src, dst)}
    types = [dtype for dtype in TYPES.values() if dtype in used]
    if not types:
        return "No pair is supported."
    headers = [_SHORT_NAMES.get(dtype.name, f"{dtype.name[0]}{dtype.bits}") for dtype in types]
    margin = max(len(dtype.name) for dtype in types)
    lines = [" ".join([" " * margin, *headers])]
    for src in types:
        marks = (_MARKS[matrix[src, dst].outlook].rjust(len(top)) for dst, top in zip(types, headers, strict=True))
        lines.append(" ".join([src.name.ljust(margin), *marks]))
    return "\n".join(lines)


def distinct_matrices(matrices: Mapping[str, Matrix]) -> dict[str, list[str]]:
    """Each grid, with the chips that have it."""
    return grouped((chip, matrix_text(matrix)) for chip, matrix in matrices.items())


def matrices_report(title: str, matrices: Mapping[str, Matrix]) -> Group:
    parts: list[RenderableType] = []
    for grid, chips in distinct_matrices(matrices).items():
        marks = Text(grid)
        for verdict in ("native", "chain", "aicpu"):
            marks.highlight_regex(rf" {_MARKS[verdict]}\b", _STYLES[verdict])
        parts += [Text(printable(f"{title} on {', '.join(chips)}"), "bold"), marks, ""]
    any_answers = {chip: next(iter(matrix.values())) for chip, matrix in matrices.items()}
    notes = [LEGEND, "Name a pair to see its chain, its modes and the reason.", *_remarks(any_answers)]
    return Group(*parts, *map(printable, notes))


def differences_report(
    title: str, chips: Sequence[str], differences: Mapping[tuple[DType, DType], Sequence[Support]]
) -> Group:
    """Destinations that differ in the same way share a row."""
    heading = f"{title}: {' and '.join(chips)} differ in {counted(len(differences), 'pair')}"
    destinations = grouped((dst.name, (src.name, *_contrast(*answers))) for (src, dst), answers in differences.items())
    rows = [(src, " ".join(names), *cells) for (src, *cells), names in destinations.items()]
    heading_text = Text(printable(heading), "bold")
    return Group(heading_text, table(("From", "To", *map(printable, chips)), rows)) if rows else Group(heading_text)


def _contrast(first: Support, second: Support) -> list[str]:
    """The two verdicts, with the steps or modes where both chips can do it."""
    if not (first and second):
        return [_WORDS[each.outlook] for each in (first, second)]
    same_steps = first.chain == second.chain or max(len(first.modes), len(second.modes)) > 1
    details = (each.modes if same_steps and first.modes != second.modes else each.chain for each in (first, second))
    return [f"{_WORDS[each.outlook]}: {' '.join(words)}" for each, words in zip((first, second), details, strict=True)]
