"""Which quantiser turned an input into a device's codes and scales."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from npusim.chips import Chip
from npusim.chips.quantisers import TITLES
from npusim.errors import NpusimError, UsageError
from npusim.numerics import Array, DType, TypedArray, ceil_div, convert
from npusim.numerics.formats import float8_e8m0fnu, float32, uint8
from npusim.operators import quantize
from npusim.operators.quantisers import Scheme
from npusim.operators.quantisers.support import missing_part, modes_of
from npusim.studies.explain.elements import unequal

_MX_SIZES = range(32, 1025, 32)
_BLOCKS = [(rows, columns) for rows in (1, 64, 128, 256, 512) for columns in (64, 128, 192, 256)]


class SchemeFit(NamedTuple):
    """A scheme on the chips that give the same result, and what it gets wrong."""

    scheme: Scheme
    chips: tuple[str, ...]
    wrong_codes: int
    wrong_scales: int  # offsets included
    off_by_one: int  # those of the wrong codes that are a neighbour of the dump's

    @property
    def wrong(self) -> int:
        return self.wrong_codes + self.wrong_scales

    @property
    def details(self) -> str:
        """What the scheme's name leaves out."""
        scheme, words = self.scheme, []
        if not scheme.symmetric:
            words.append("with offsets")
        if scheme.kind == "mx":
            words += [f"algorithm {scheme.algorithm}", f"axis {scheme.axis}"]
        if scheme.kind == "static":
            words.append("x * scale" if scheme.multiply else "x / scale")
        if len(modes_of(scheme)) > 1:
            words.append(f"mode {scheme.mode}")
        return ", ".join(words)

    def to_dict(self) -> dict[str, Any]:
        options = {name: getattr(self.scheme, name) for name in ("symmetric", "algorithm", "axis", "mode", "multiply")}
        names = {"scheme": str(self.scheme), "operator": TITLES[self.scheme.operator], "chips": list(self.chips)}
        return names | options | {"mismatches": self.wrong_codes, "scale_mismatches": self.wrong_scales}


@dataclass(frozen=True)
class ScaledExplanation:
    """`fits` has the schemes that come closest, and all that are as close."""

    src: DType
    dst: DType
    elements: int
    scales: int
    fits: list[SchemeFit]

    @property
    def exact(self) -> bool:
        return not self.fits[0].wrong

    @property
    def mismatches(self) -> int:
        return self.fits[0].wrong_codes

    @property
    def scheme(self) -> str:
        return str(self.fits[0].scheme)

    def to_dict(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("elements", "scales", "exact", "mismatches", "scheme")}
        return {"src": self.src.name, "dst": self.dst.name, **counts, "rules": [fit.to_dict() for fit in self.fits]}


def explain_scaled(
    x: TypedArray, dump: TypedArray, scale: TypedArray, offset: TypedArray | None, chips: list[Chip]
) -> ScaledExplanation:
    """Tries each scheme that gives so many scales. Only if none is exact does it take them as static."""
    if len(dump.shape) > len(x.shape):
        x = TypedArray.from_codes(x.flat_codes(), x.dtype, dump.shape)
    is_mx = scale.dtype in (uint8, float8_e8m0fnu)
    schemes = _mx_schemes(dump.dtype, x.shape) if is_mx else _dynamic_schemes(dump.dtype, x.shape, scale, offset)
    fits = [fit for scheme in schemes for fit in _fits(scheme, x, dump, scale, offset, chips)]
    if not is_mx and all(fit.wrong for fit in fits):
        static = _static_schemes(dump.dtype, x.shape, scale, offset)
        fits += [fit for scheme in static for fit in _fits(scheme, x, dump, scale, offset, chips)]
    count = math.prod(scale.shape)
    if not fits:
        raise UsageError(
            f"No quantiser of these chips turns {x.dtype} of the shape {list(x.shape)} into {dump.dtype} with "
            f"{count:,} {scale.dtype} scales. Check the types of raw files, and save the input with its shape."
        )
    least = min(fit.wrong for fit in fits)
    return ScaledExplanation(x.dtype, dump.dtype, math.prod(x.shape), count, [f for f in fits if f.wrong == least])


def _with_each_mode(scheme: Scheme) -> list[Scheme]:
    return [replace(scheme, mode=mode) for mode in modes_of(scheme)]


def _mx_schemes(dst: DType, shape: tuple[int, ...]) -> Iterator[Scheme]:
    for axis in range(-1, -len(shape) - 1, -1):
        for size in [size for size in _MX_SIZES if size < shape[axis] + 32]:
            for algorithm in range(3):
                yield from _with_each_mode(Scheme(dst, "mx", (size,), algorithm=algorithm, axis=axis))


def _dynamic_schemes(
    dst: DType, shape: tuple[int, ...], scale: TypedArray, offset: TypedArray | None
) -> Iterator[Scheme]:
    symmetric, group = offset is None, math.prod(shape) // max(1, math.prod(scale.shape))
    for kind in ("row", "tensor", "column"):
        yield Scheme(dst, kind, symmetric=symmetric)
    if shape and 0 < group < shape[-1]:
        yield Scheme(dst, "group", (group,), symmetric=symmetric)
    if symmetric:
        yield from (Scheme(dst, "block", size) for size in _BLOCKS)


def _static_schemes(
    dst: DType, shape: tuple[int, ...], scale: TypedArray, offset: TypedArray | None
) -> Iterator[Scheme]:
    count = math.prod(scale.shape)
    axes = [None] if count == 1 else [axis for axis in range(-len(shape), 0) if shape[axis] == count]
    for axis in axes:
        for multiply in (False, True):
            yield from _with_each_mode(Scheme(dst, "static", symmetric=offset is None, axis=axis, multiply=multiply))


def _fits(
    scheme: Scheme, x: TypedArray, dump: TypedArray, scale: TypedArray, offset: TypedArray | None, chips: list[Chip]
) -> Iterator[SchemeFit]:
    able = [chip for chip in chips if not missing_part(chip, scheme, x.dtype)]
    try:
        stored = _in_our_layout(scheme, x.shape, scale)
    except NpusimError:
        return  # the scheme does not suit the shape
    if stored is None:
        return
    families: dict[object, list[Chip]] = {}
    for chip in able:
        families.setdefault((chip.quantisers[scheme.operator].arithmetic, chip.ub_bytes), []).append(chip)
    given: dict[str, Any] = {"scale": stored.view(np.float32), "offset": offset} if scheme.kind == "static" else {}
    for family in families.values():
        try:
            ours = quantize(x, scheme, chip=family[0], **given).scaled
        except UsageError:
            return
        assert ours
        wrong = unequal(ours.codes.flat_codes(), dump.flat_codes(), dump.dtype)
        distance = np.abs(ours.codes.flat_codes()[wrong].astype(np.int64) - dump.flat_codes()[wrong])
        wrong_scales = unequal(ours.scale.flat_codes(), stored, ours.scale.dtype).size
        if offset and ours.offset and scheme.kind != "static":
            wrong_scales += _wrong_offsets(ours.offset, offset)
        neighbours = int(np.count_nonzero((distance == 1) | (distance == 2**dump.dtype.bits - 1)))
        yield SchemeFit(scheme, tuple(chip.name for chip in family), wrong.size, wrong_scales, neighbours)


def _float32_codes(tensor: TypedArray) -> Array:
    return convert(tensor, float32).reshape(-1).view(np.uint32)


def _wrong_offsets(ours: TypedArray, theirs: TypedArray) -> int:
    if math.prod(ours.shape) != math.prod(theirs.shape):
        raise UsageError("There must be an offset for each scale. Check that the files belong together.")
    return unequal(ours.flat_codes(), _float32_codes(theirs), float32).size


def _in_our_layout(scheme: Scheme, shape: tuple[int, ...], scale: TypedArray) -> Array | None:
    """The dump's scale codes in the order of `quantize`, or None if the scheme has another number of them."""
    wanted, count = scheme.blocks(shape)[1], math.prod(scale.shape)
    if scheme.kind != "mx":
        return _float32_codes(scale) if count == math.prod(wanted) else None
    assert scheme.axis is not None
    axis = scheme.axis % len(shape)
    outer, blocks, inner = math.prod(wanted[:axis]), wanted[axis], math.prod(wanted[axis + 1 :])
    pairs = ceil_div(blocks, 2)
    if scale.shape != wanted and count == outer * pairs * inner * 2:  # as the operator lays them out
        paired = scale.flat_codes().reshape(outer, pairs, inner, 2)
        padded = paired.swapaxes(2, 3).reshape(outer, 2 * pairs, inner)
        return padded[:, :blocks].ravel()
    return scale.flat_codes() if count == math.prod(wanted) else None
