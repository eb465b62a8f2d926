"""`explain`: which mode, overflow rule or chain turned an input into a device's dump."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from npusim.chips import Chip, ChipSpec, load_chip, products
from npusim.errors import UsageError
from npusim.numerics import Array, DType, TypedArray, ceil_div, typed
from npusim.studies.explain.apis import ApiDifference, api_difference
from npusim.studies.explain.clues import clue
from npusim.studies.explain.elements import Element, unequal
from npusim.studies.explain.formulas import hand_written, other_nan_rules
from npusim.studies.explain.rules import Rule, likely_rules, rounding, unlikely_rules
from npusim.studies.explain.scaled import ScaledExplanation, explain_scaled

_SAMPLE = 1 << 15  # elements that rank the rules, so that the poor ones can be dropped early
_BLOCK = 1 << 18


class Difference(NamedTuple):
    at: tuple[int, ...]
    input: Element
    output: Element
    expected: Element

    def to_dict(self) -> dict[str, Any]:
        elements = {name: getattr(self, name)._asdict() for name in ("input", "output", "expected")}
        return {"index": list(self.at)} | elements


@dataclass(frozen=True)
class Comparison:
    """The dump beside the closest rule, the user's reference or `convert`. `span` is in flat indices."""

    against: str
    mismatches: int
    span: range
    first: list[Difference]

    def to_dict(self) -> dict[str, Any]:
        span = [self.span[0], self.span[-1]] if self.span else None
        first = [difference.to_dict() for difference in self.first]
        return {"against": self.against, "mismatches": self.mismatches, "span": span, "first": first}


@dataclass(frozen=True)
class Fit:
    """The rules that come closest to some output, and the elements that each of them gets wrong."""

    rules: list[Rule]
    mismatches: int

    @property
    def exact(self) -> bool:
        return self.mismatches == 0

    def needing_a_setting(self, kind: str) -> list[str]:
        """The chips on which rules of this kind fit only with another overflow mode than the default."""
        found = {(chip, rule.is_default): None for rule in self.rules if rule.kind == kind for chip in rule.chips}
        return [chip for chip, _ in found if (chip, True) not in found]

    def to_dict(self) -> dict[str, Any]:
        return {"exact": self.exact, "mismatches": self.mismatches, "rules": [rule.to_dict() for rule in self.rules]}


@dataclass(frozen=True)
class Explanation(Fit):
    src: DType
    dst: DType
    elements: int
    comparisons: list[Comparison]
    reference: Fit | None
    clue: str  # what else may have gone wrong, if no rule is exact
    ways: ApiDifference | None  # on a chip that gives this output, if aclnnCast and the instruction differ there

    def to_dict(self) -> dict[str, Any]:
        return {
            "src": self.src.name,
            "dst": self.dst.name,
            "elements": self.elements,
            **super().to_dict(),
            "comparisons": [comparison.to_dict() for comparison in self.comparisons],
            "reference": self.reference and self.reference.to_dict(),
            "clue": self.clue,
            "needs_overflow_mode": {kind: self.needing_a_setting(kind) for kind in ("aclnn", "vector")},
            "ways": self.ways and self.ways.to_dict(),
        }


def chips_to_try(chip: ChipSpec | Sequence[ChipSpec] | None) -> list[Chip]:
    if chip is None:
        return list(map(load_chip, products()))
    return [load_chip(chip)] if isinstance(chip, str) or not isinstance(chip, Sequence) else list(map(load_chip, chip))


def explain(
    x: object,
    output: object,
    *,
    reference: object = None,
    chip: ChipSpec | Sequence[ChipSpec] | None = None,
    limit: int = 8,
    scale: object = None,
    offset: object = None,
) -> Explanation | ScaledExplanation:
    """The rules that turn `x` into `output` bit for bit, or else the closest; all NaNs count as one.

    Name the type of raw codes with `npusim.codes`. `reference` is what was expected, and is explained too.
    Without `chip`, every product is tried. `limit` is the number of differing elements to keep.
    With the dump's `scale`, and any `offset`, it finds the quantiser and its scheme instead.
    """
    source, dump = typed(x), typed(output)
    wanted = None if reference is None else typed(reference)
    _check_sizes(source, dump, wanted)
    src, dst, chips = source.dtype, dump.dtype, chips_to_try(chip)
    if scale is not None and wanted is None:
        return explain_scaled(source, dump, typed(scale), None if offset is None else typed(offset), chips)
    if scale is not None or offset is not None:
        raise UsageError("Offsets go with scales, and a reference does not. Explain each scaled output by itself.")
    search, outputs = _Search(source, dst, chips), dump.flat_codes()
    inputs, fit = search.inputs, search.fit(outputs)
    hint, ways, expectations = "", None, {}
    if fit.exact:
        able = (each for each in chips if any(each.name in rule.chips for rule in fit.rules))
        ways = api_difference(able, src, dst, inputs, inputs.size)
    else:
        expectations["the closest rule"] = closest = fit.rules[0].apply(inputs)
        hint = clue(source, dump, closest, unequal(closest, outputs, dst))
        if others := search.other_products(outputs):
            hint = f"{', '.join(others)} would give exactly this output. Check which chip made it."
    if wanted is not None:
        expectations["the reference"] = wanted.flat_codes()
    elif fit.exact:
        expectations["convert"] = rounding(src, dst).apply(inputs)
    comparisons = [_compare(source, dump, against, codes, limit) for against, codes in expectations.items()]
    reference_fit = None if wanted is None else search.fit(wanted.flat_codes())
    return Explanation(fit.rules, fit.mismatches, src, dst, inputs.size, comparisons, reference_fit, hint, ways)


def _check_sizes(source: TypedArray, dump: TypedArray, wanted: TypedArray | None) -> None:
    if not source.array.size:
        raise UsageError("The input has no elements, so there is nothing to explain.")
    for name, other in (("output", dump), ("reference", wanted)):
        if other is None:
            continue
        if other.array.size != source.array.size:
            raise UsageError(
                f"The input has {source.array.size:,} {source.dtype} elements, but the {name} has "
                f"{other.array.size:,} {other.dtype}. Check that they belong together, and the types of raw files."
            )
        shapes = [[length for length in each.shape if length > 1] for each in (source, other)]
        if shapes[0] != shapes[1] and min(map(len, shapes)) > 1:
            raise UsageError(
                f"The input has the shape {list(source.shape)}, but the {name} has {list(other.shape)}. "
                "Transpose or reshape one to match."
            )
    if wanted is not None and wanted.dtype is not dump.dtype:
        raise UsageError(f"The output is {dump.dtype}, but the reference is {wanted.dtype}. Save both in one type.")


class _Search:
    def __init__(self, source: TypedArray, dst: DType, chips: list[Chip]) -> None:
        self.inputs, self.src, self.dst, self.chips = source.flat_codes(), source.dtype, dst, chips
        self.likely = likely_rules(self.src, dst, chips)

    @cached_property
    def unlikely(self) -> list[Rule]:
        others = (*other_nan_rules(self.src, self.dst), *hand_written(self.src, self.dst))
        return unlikely_rules(self.src, self.dst, self.chips, self.likely, others)

    def other_products(self, outputs: Array) -> list[str]:
        """Those that were not asked about, and give exactly this output."""
        others = [chip for chip in chips_to_try(None) if chip.product not in {each.product for each in self.chips}]
        fit = self._closest(likely_rules(self.src, self.dst, others), outputs, 0) if others else Fit([], 0)
        return list(dict.fromkeys(chip for rule in fit.rules for chip in rule.chips))

    def fit(self, outputs: Array) -> Fit:
        """An unlikely rule counts only if it halves the errors, since one of so many is a little closer by chance."""
        fit = self._closest(self.likely, outputs, outputs.size)
        if fit.exact:
            return fit
        better = self._closest(self.unlikely, outputs, fit.mismatches // 2)
        return better if better.rules else fit

    def _closest(self, rules: list[Rule], outputs: Array, most: int) -> Fit:
        sample = slice(None, None, ceil_div(outputs.size, _SAMPLE))
        sampled = {rule: self._mismatches(rule, outputs, sample) for rule in rules}
        counts = {}
        for rule in sorted(rules, key=sampled.__getitem__):
            if sampled[rule] > most:
                break
            count = 0
            for block in _blocks(outputs.size):
                if (count := count + self._mismatches(rule, outputs, block)) > most:
                    break
            counts[rule], most = count, min(most, count)
        return Fit([rule for rule in rules if counts.get(rule) == most], most)

    def _mismatches(self, rule: Rule, outputs: Array, part: slice) -> int:
        results = rule.apply(np.ascontiguousarray(self.inputs[part]))
        return unequal(results, outputs[part], self.dst).size


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK))


def _compare(source: TypedArray, dump: TypedArray, against: str, expected: Array, limit: int) -> Comparison:
    inputs, outputs = source.flat_codes(), dump.flat_codes()
    wrong, shape = unequal(expected, outputs, dump.dtype), max(source.shape, dump.shape, key=len)
    columns = (inputs, source.dtype), (outputs, dump.dtype), (expected, dump.dtype)
    first = [
        Difference(
            tuple(map(int, np.unravel_index(index, shape))),
            *(Element.of(codes, index, dtype) for codes, dtype in columns),
        )
        for index in wrong[:limit].tolist()
    ]
    return Comparison(against, wrong.size, range(wrong[0], wrong[-1] + 1) if wrong.size else range(0), first)
