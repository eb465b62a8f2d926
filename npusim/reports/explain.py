"""What `explain` shows."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from npusim.numerics import DType
from npusim.reports.support import grouped
from npusim.reports.text import counted, labelled, table
from npusim.studies.explain.apis import ApiDifference
from npusim.studies.explain.rules import Rule, modes_of, rounding
from npusim.studies.explain.search import Comparison, Explanation, Fit
from npusim.studies.explain.value import ValueTable

_KINDS = {
    "convert": "one rounding",
    "aclnn": "aclnnCast",
    "vector": "Cast",
    "two steps": "two steps",
    "formula": "a hand-written formula",
    "special values": "one rounding",
}


def _overflow(saturate: bool | None, dst: DType) -> str:
    if saturate is None:
        return ""
    dtype = dst.part or dst
    if saturate or (dtype.is_float and dtype.nan_code is None):
        return "saturates"
    if not dtype.is_float:
        return "wraps"
    return "to NaN" if dtype.inf_code is None else "to infinity"


def explanation_report(explanation: Explanation) -> Group:
    src, dst = explanation.src, explanation.dst
    fits = {"output": explanation} | ({"reference": explanation.reference} if explanation.reference else {})
    answers = [(name.capitalize(), _answer(fit, explanation)) for name, fit in fits.items()]
    parts: list[RenderableType] = [
        Text(f"{src} to {dst}, {counted(explanation.elements, 'element')}", "bold"),
        labelled([*answers, *_settings(explanation), ("Clue", explanation.clue)]),
    ]
    for comparison in explanation.comparisons:
        parts += ["", *_comparison(comparison, explanation)]
    for name, fit in fits.items():
        if fit.mismatches < explanation.elements:  # else every rule ties
            parts += ["", *_fit(name, fit, src, dst)]
    if ways := explanation.ways:
        parts += ["", *_api_difference(ways, f" in {ways.mismatches:,} of these elements")]
    return Group(*parts)


def _settings(fit: Fit) -> Iterator[tuple[str, str]]:
    if fit.exact and (chips := fit.needing_a_setting("aclnn")):
        how = "only in the device's saturation mode (aclrtSetDeviceSatMode), not in its default overflow mode, INF_NAN"
        yield "Setting", f"On {', '.join(chips)}, aclnnCast gives this {how}."
    if fit.exact and (chips := fit.needing_a_setting("vector")):
        how = "only in the other overflow mode than its default (SetSaturationFlag)"
        yield "Setting", f"On {', '.join(chips)}, Cast gives this {how}."


def _answer(fit: Fit, explanation: Explanation) -> str:
    """The simplest of the rules, in words."""
    if fit.mismatches == explanation.elements:
        return "No rule reproduces any element."
    kind, modes, overflow, chain, chips = _rule_rows(fit.rules, explanation.src, explanation.dst)[0]
    if fit.rules[0].kind == "convert":
        rule = "any mode" if modes == "any" else f"the mode {' or '.join(modes.split())}"
    else:
        rule = f"{kind}, {chain}" if not chips else f"{kind} on {', '.join(chips.split())}"
        if (chips or fit.rules[0].kind == "special values") and modes not in ("", "any"):
            rule += f", in the mode {' or '.join(modes.split())}"
    if overflow not in ("", "either"):
        rule += f", where overflow goes {overflow}" if overflow.startswith("to ") else f", where overflow {overflow}"
    if fit.exact:
        return f"Matches {rule}."
    return f"No rule matches. The closest, with {counted(fit.mismatches, 'element')} wrong, is {rule}."


def _fit(name: str, fit: Fit, src: DType, dst: DType) -> Iterator[RenderableType]:
    yield f"The {name} is reproduced exactly by:" if fit.exact else f"The rules that come closest to the {name}:"
    yield table(("Rule", "Mode", "Overflow", "Chain", "Chips"), _rule_rows(fit.rules, src, dst))
    roundings = [rule for rule in fit.rules if rule.kind == "convert"]
    if fit.exact and len({rule.saturate for rule in roundings}) > 1:
        yield "No input overflows in a way that shows the overflow rule."
    if fit.exact and len({rule.mode for rule in roundings}) > 1:
        yield "No input tells these modes apart."


def _rule_rows(rules: Sequence[Rule], src: DType, dst: DType) -> list[list[str]]:
    """Rules share a row if they differ only in their overflow, then only in their mode, then only in their chip."""
    rows = [
        [
            _KINDS[rule.kind],
            rule.mode or "",
            _overflow(rule.saturate, dst),
            "" if rule.kind == "vector" and len(rule.chain) == 1 else " ".join(rule.chain),
            chip,
        ]
        for rule in rules
        for chip in rule.chips or [""]
    ]
    rows = _joined(rows, 2, lambda words: "either" if len(words) > 1 else words[0])
    rows = _joined(rows, 1, lambda modes: "any" if modes == modes_of(src, dst) else " ".join(modes))
    return _joined(rows, 4, " ".join)


def _joined(rows: list[list[str]], column: int, join: Callable[[list[str]], str]) -> list[list[str]]:
    """One row for those that are alike but for one column."""
    cells: dict[tuple[str, ...], dict[str, None]] = {}
    for row in rows:
        cells.setdefault((*row[:column], *row[column + 1 :]), {})[row[column]] = None
    return [[*rest[:column], join(list(each)), *rest[column:]] for rest, each in cells.items()]


def _comparison(comparison: Comparison, explanation: Explanation) -> Iterator[RenderableType]:
    against, count = comparison.against, comparison.mismatches
    if against == "convert":
        usual = rounding(explanation.src, explanation.dst)
        against = f"convert's default ({usual.mode}, {_overflow(usual.saturate, explanation.dst)})"
    if not count:
        yield f"The output equals {against}."
        return
    yield f"The output differs from {against} in {counted(count, 'element')}" + (":" if comparison.first else ".")
    if comparison.first:
        rows = (
            [",".join(map(str, at)) or "0", *(text for element in elements for text in element)]
            for at, *elements in comparison.first
        )
        yield table((">Index", ">Input", "Bits", ">Output", "Bits", ">Expected", "Bits"), rows)


def _api_difference(ways: ApiDifference, extent: str = "") -> Iterator[RenderableType]:
    yield (
        f"On {ways.chip}, aclnnCast and Cast differ{extent}. Their costs for {counted(ways.timed_elements, 'element')}:"
    )
    rows = (
        (f"{_KINDS[rule.kind]} {rule.mode or ''}", str(output), *(f"{each:,}" for each in (len(rule.chain), *costs)))
        for rule, output, *costs in ways.both
    )
    yield table(("Way", f"{ways.input.value} gives", ">Steps", ">Cycles", ">Vector cycles"), rows)


def _value_answer(values: ValueTable) -> Iterator[tuple[str, str]]:
    usual = rounding(values.src, values.dst)
    output = next(output for rule, output in values.outcomes if rule == usual)
    yield "convert", f"{output}, by default ({usual.mode}, {_overflow(usual.saturate, values.dst)})"
    by_output = grouped((rule.chips[0], output) for rule, output in values.outcomes if rule.kind == "aclnn")
    for output, chips in by_output.items():
        yield "aclnnCast", f"{output} on {', '.join(chips)}"


def value_report(values: ValueTable) -> Group:
    src, dst = values.src, values.dst
    modes = modes_of(src, dst)
    roundings = {(rule.mode, rule.saturate): str(out) for rule, out in values.outcomes if rule.kind == "convert"}
    flags = {f"Overflow {_overflow(saturate, dst)}": saturate for saturate in (False, True)}
    by_mode = ([mode, *(roundings[mode, saturate] for saturate in flags.values())] for mode in modes)

    cells = {
        (rule.chips[0], rule.mode): f"{out.value}*" if rule.kind == "vector" and len(rule.chain) > 1 else out.value
        for rule, out in values.outcomes
        if rule.chips
    }
    by_chip = ([chip, *(cells.get((chip, mode), "-") for mode in (None, *modes))] for chip in values.chips)
    return Group(
        Text(f"{src} {values.input} to {dst}", "bold"),
        labelled(_value_answer(values)),
        "",
        table(("One rounding", *flags), by_mode),
        "",
        table(("Chip", "aclnnCast", *modes), by_chip),
        "Each mode's column shows Cast with its default flags. * needs a chain of Casts; - is unsupported.",
        *(["", *_api_difference(values.ways)] if values.ways else []),
    )
