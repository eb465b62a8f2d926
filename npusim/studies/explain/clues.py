"""What a dump that no rule reproduces looks like instead: a fault around the cast, more often than in it."""

from collections.abc import Iterator

import numpy as np

from npusim.numerics import TYPES, Array, DType, TypedArray, ceil_div, convert_codes, decode

_SAMPLE = 4096
_LEAST_FOR_A_SCALE = 16  # elements; any two are in some ratio


def clue(source: TypedArray, dump: TypedArray, expected: Array, wrong: Array) -> str:
    """The likeliest cause, or nothing. `wrong` indexes the elements of `dump` that are not `expected`."""
    return next(_clues(source, dump, expected, wrong), "") if wrong.size > 1 else ""


def _clues(source: TypedArray, dump: TypedArray, expected: Array, wrong: Array) -> Iterator[str]:
    inputs, outputs, span = source.flat_codes(), dump.flat_codes(), wrong[-1] - wrong[0] + 1
    if not outputs.any():
        yield (
            "The output is all zeros, as if nothing wrote it. A Cast in a mode that its pair lacks does that without "
            f"an error: see `npusim check {source.dtype} {dump.dtype} --api vector`."
        )
    yield from _unconverted(source, dump, wrong)
    if wrong.size >= 0.9 * span and span < 0.9 * outputs.size:
        yield (
            f"The wrong elements lie together, at flat indices {wrong[0]:,} to {wrong[-1]:,}. That points to a copy, "
            "such as a dropped tail or a race, more than to rounding."
        )
    if np.array_equal(np.sort(outputs), np.sort(expected)):
        yield "The output has the right elements in another order. Check for a transpose, or a blocked format."
    is_mostly_wrong = wrong.size > outputs.size / 2
    if is_mostly_wrong:
        some = _thinned(wrong)
        yield from _other_types(inputs[some], source.dtype, outputs[some], dump.dtype)
    if not (source.dtype.part or dump.dtype.part):
        columns = (inputs, source.dtype), (outputs, dump.dtype), (expected, dump.dtype)
        yield from _scale(np.array([decode(_thinned(codes), dtype) for codes, dtype in columns], np.float64))
    if is_mostly_wrong:
        yield "Most elements are wrong. Check that the files belong together, and what arithmetic came before the cast."


def _unconverted(source: TypedArray, dump: TypedArray, wrong: Array) -> Iterator[str]:
    """A Cast that did not run leaves the input in the output's buffer, perhaps tile by tile or only in some tiles."""
    size, src, dst = dump.dtype.sizeof(), source.dtype, dump.dtype
    word = max(src.sizeof(), size, 4)
    if word > 8 or src is dst:
        return
    given, got = (_words(each.to_bytes(), word) for each in (source, dump))
    suspects = got[np.unique(_thinned(wrong) * dst.bits // 8 // word).clip(max=got.size - 1)] if got.size else got
    # A wider output may run on past the input's bytes. Zeros agree by chance.
    if suspects.any() and np.isin(suspects[suspects != 0], given).mean() >= 0.9 * min(1, src.bits / dst.bits):
        yield (
            f"The output holds the input's own bytes, unconverted and reinterpreted as {dst}. The Cast did not run, or "
            f"wrote elsewhere: see `npusim check {src} {dst} --api vector`, and check its count, mask and flags."
        )


def _words(data: Array, size: int) -> Array:
    return data[: data.size // size * size].view(f"u{size}")


def _thinned(array: Array) -> Array:
    return np.ascontiguousarray(array[:: ceil_div(array.size, _SAMPLE)])


def _other_types(inputs: Array, src: DType, outputs: Array, dst: DType) -> Iterator[str]:
    """NumPy has no bfloat16 or float8, so their bits often travel under the name of another type."""

    def floats_like(dtype: DType) -> list[DType]:
        return [each for each in TYPES.values() if each.is_float and each.bits == dtype.bits and each is not dtype]

    readings = [("output", "--to", each, (src, each)) for each in floats_like(dst)]
    readings += [("input", "--from", each, (each, dst)) for each in floats_like(src)]
    for name, option, dtype, pair in readings:
        # In another mode than the default, about half would still agree. Zeros agree by chance.
        if np.mean((convert_codes(inputs, *pair) == outputs) & (outputs != 0)) > 1 / 3:
            yield f"The {name}'s bits make sense as {dtype}. Try {option} {dtype}."


def _scale(columns: Array) -> Iterator[str]:
    """A line through zero that fits the output far better than the closest rule does."""
    x, y, expected = columns[:, (np.abs(columns) < 1e100).all(axis=0)]  # finite, and so are their squares
    unclamped = (y > y.min(initial=np.inf)) & (y < y.max(initial=-np.inf))
    x, y, expected = x[unclamped], y[unclamped], expected[unclamped]
    if x.size < _LEAST_FOR_A_SCALE or not x @ x:
        return
    scale = x @ y / (x @ x)
    if np.linalg.norm(y - scale * x) < min(0.1 * np.linalg.norm(y), 0.5 * np.linalg.norm(y - expected)):
        yield f"The output is about {scale:.4g} times the input. Give the tensor that the cast read, after its scale."
