"""`quantize`, `anti_quantize` and their estimates: plan, tile, write the program, and run it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.chips import DEFAULT_CHIP, ChipSpec
from npusim.chips.quantisers import TITLES
from npusim.errors import UsageError
from npusim.numerics import Array, DType, TypedArray, convert, parse_type, typed
from npusim.numerics.formats import bfloat16, float16, float32
from npusim.numerics.scaled import ScaledTensor
from npusim.operators.options import device_and_tiling
from npusim.operators.quantisers.plan import Plan, plan_scaled
from npusim.operators.quantisers.program import quantiser_program
from npusim.operators.quantisers.scheme import Scheme
from npusim.operators.quantisers.tiling import split_scaled
from npusim.runtime import CastData, Result, Scaling

_SCHEME_OPTIONS = ("symmetric", "algorithm", "axis", "multiply", "sqrt_mode")
_LIMIT_OPTIONS = ("min_scale", "dst_type_max", "max_low_bound")


def quantize(
    x: object,
    to: object,
    *,
    scale: object = None,
    chip: ChipSpec = DEFAULT_CHIP,
    symmetric: bool = True,
    mode: str | None = None,
    algorithm: int = 0,
    axis: int = -1,
    smooth: object = None,
    offset: object = None,
    **tuning: Any,
) -> Result:
    """Simulate a scaled cast of `x`. The result has `output`, `scale`, `offset` and `dequantize()`.

    `scale` is `row` (the default), `tensor`, `column`, `group:N`, `block:RxC`, `mx` or `mx:N`. The types `mxfp8` and
    `mxfp4` imply `mx`, whose blocks run along `axis` and whose `algorithm` is the vendor's `scale_alg`. `smooth`
    multiplies each column first, or each row for a scale by column.

    An array is a static scale, x / scale + offset, with one value or one for each index of `axis`. `multiply=True`
    makes that AscendQuant's x * scale + offset, which takes both in x's type and so rounds them to it.

    `tuning` takes what `cast` does, and the vendor's `sqrt_mode`, `min_scale`, `dst_type_max` and `max_low_bound`.
    """
    source = typed(x).frozen()
    options = {"symmetric": symmetric, "algorithm": algorithm, "axis": axis, **_taken(tuning)}
    if not _is_static(scale) and offset is not None:
        raise UsageError("An offset goes with a static scale. Pass symmetric=False to have one computed.")
    scheme, vectors = _scheme(to, scale, offset, source.shape, mode, smoothed=smooth is not None, **options)
    if scheme.operator == "anti":
        raise UsageError(f"Quantising gives a type of 8 bits or fewer, not {scheme.dst}. anti_quantize goes back.")
    if scheme.kind == "static" and not vectors:
        raise UsageError("A static scale needs its values. Pass them as scale=.")
    if scheme.multiply and source.dtype in (float16, bfloat16):
        vectors = {name: _rounded_to(source.dtype, values) for name, values in vectors.items()}
    if smooth is not None:
        vectors["smooth"] = _smoothing(smooth, source, scheme)
    result = _simulate(scheme, source.dtype, source.shape, source, vectors, chip, tuning)
    if scheme.kind == "static" and result.scaled:
        scaled = result.scaled
        offsets = scaled.offset and _shaped_like(offset, scaled.offset)
        result.scaled = replace(scaled, scale=_shaped_like(scale, scaled.scale), offset=offsets)
    return result


def anti_quantize(
    x: object,
    scale: object,
    to: object = "float16",
    *,
    offset: object = None,
    axis: int = -1,
    chip: ChipSpec = DEFAULT_CHIP,
    **tuning: Any,
) -> Result:
    """Simulate AntiQuant: (x + offset) * scale, as float16 or bfloat16.

    The offset is added, so pass the negated one of `quantize`. `sqrt_mode=True` squares the scale first.
    """
    source = typed(x).frozen()
    if parse_type(to) not in (float16, bfloat16) or not _is_static(scale):
        raise UsageError("AntiQuant takes an array of scales, and gives float16 or bfloat16.")
    scheme, vectors = _scheme(to, scale, offset, source.shape, None, axis=axis, **_taken(tuning))
    return _simulate(scheme, source.dtype, source.shape, source, vectors, chip, tuning)


def estimate_scaled(
    src: DType, to: object, shape: tuple[int, ...], scale: object, chip: ChipSpec, mode: str | None, **tuning: Any
) -> Result:
    """`estimate` with a scale. The scale `static` stands for one value for each index of `axis`."""
    smooth, offset = tuning.pop("smooth", None), tuning.pop("offset", None)
    smoothed = smooth is not None and smooth is not False
    scheme, _ = _scheme(to, scale, offset, shape, mode, smoothed=smoothed, **_taken(tuning))
    return _simulate(scheme, src, shape, None, {}, chip, tuning)


def _taken(tuning: dict[str, Any]) -> dict[str, Any]:
    """Removes the options that belong to the scheme, and returns those that are set."""
    taken = {name: tuning.pop(name, None) for name in (*_SCHEME_OPTIONS, *_LIMIT_OPTIONS)}
    return {name: value for name, value in taken.items() if value is not None}


def _is_static(scale: object) -> bool:
    return scale is not None and not isinstance(scale, str)


def _scheme(
    to: object, scale: object, offset: object, shape: tuple[int, ...], mode: str | None, **options: Any
) -> tuple[Scheme, dict[str, Array]]:
    """With a static scale's values as float32, by the names of their tensors."""
    if not _is_static(scale):
        return Scheme.of(to, None if scale is None else str(scale), mode, **options), {}
    scheme = Scheme.of(to, "static", mode, **options | {"symmetric": offset is None})
    given = {"scale": scale} if offset is None else {"scale": scale, "offset": offset}
    vectors = {name: convert(values, float32) for name, values in given.items()}
    longest = max(vectors.values(), key=np.size)
    axis = scheme.axis
    if longest.size == 1:
        axis = None
    elif longest.ndim == len(shape) > 1 and longest.size in longest.shape:  # shaped to broadcast
        axis = longest.shape.index(longest.size)
    scheme = replace(scheme, axis=axis)
    length = math.prod(scheme.blocks(shape)[1])
    for name, values in vectors.items():
        if values.size not in (1, length) or values.size not in (1, *values.shape):
            raise UsageError(
                f"A static {name} has one value, or one for each of the {length:,} indices of axis {axis}, "
                f"but this one has the shape {values.shape}. Choose the axis with axis=."
            )
    return scheme, {name: np.broadcast_to(values.reshape(-1), length).copy() for name, values in vectors.items()}


def _shaped_like(given: object, values: TypedArray) -> TypedArray:
    """A static scale or offset gets back its caller's shape, unless it was spread over the other's length."""
    shape = typed(given).shape
    return TypedArray(values.array.reshape(shape), float32) if math.prod(shape) == values.array.size else values


def _rounded_to(dtype: DType, values: object) -> Array:
    return convert(convert(values, dtype), float32)


def _smoothing(smooth: object, source: TypedArray, scheme: Scheme) -> Array:
    """The factors as float32, after rounding them to the input's type, in which the operator takes them."""
    blocks = scheme.blocks(source.shape)[0]
    length, what = (blocks.rows, "row") if scheme.kind == "column" else (blocks.columns, "column")
    values = _rounded_to(source.dtype, smooth).reshape(-1)
    if values.size != length:
        raise UsageError(f"smooth has {values.size:,} values, but needs {length:,}: one for each {what}.")
    return values


def _simulate(
    scheme: Scheme,
    src: DType,
    shape: tuple[int, ...],
    source: TypedArray | None,
    vectors: dict[str, Array],
    chip: ChipSpec,
    tuning: dict[str, Any],
) -> Result:
    device, tiling, checked = device_and_tiling(chip, tuning)
    plan, findings = plan_scaled(device.chip, scheme, src, shape)
    device.check_fits(src.nbytes(math.prod(shape)) + scheme.dst.nbytes(math.prod(shape)))
    ledger = device.ledger()
    split = split_scaled(device.chip, plan, ledger, **tiling)
    program = quantiser_program(device.chip, plan, split)
    for finding in findings:
        ledger.note(finding)
    gm = None
    if source is not None:
        inputs = {"x": source.to_bytes()} | {name: values.view(np.uint8) for name, values in vectors.items()}
        gm = {tensor.name: _padded(inputs.get(tensor.name), tensor.nbytes) for tensor in program.tensors}
    result = device.launch(program, gm, ledger, checked)
    result.chain, result.tiling = plan.chain, split.summary()
    reads = 2 if plan.spans_cores or split.unit != split.tile else 1
    result.scaling = Scaling(str(scheme), TITLES[scheme.operator], plan.kernel.name, reads, plan.divides)
    if source is not None and gm is not None:
        _attach_data(result, plan, source, gm, vectors)
    return result


def _padded(data: Array | None, nbytes: int) -> Array:
    if data is None:
        return np.zeros(nbytes, np.uint8)
    return data if data.size == nbytes else np.pad(data, (0, nbytes - data.size))


def _attach_data(
    result: Result, plan: Plan, source: TypedArray, gm: dict[str, Array], vectors: dict[str, Array]
) -> None:
    scheme = plan.scheme
    output = TypedArray.from_bytes(gm["y"], scheme.dst, plan.shape)
    scale = TypedArray.from_bytes(gm["scale"], plan.scale_type, plan.scale_shape)
    offset = None if scheme.symmetric else TypedArray.from_bytes(gm["offset"], float32, plan.scale_shape)
    power = 2 if scheme.sqrt_mode else 1
    if scheme.operator == "anti":  # its error is that of the last rounding
        negated = offset and TypedArray(-offset.array, float32)
        exact = ScaledTensor(source, plan.blocks, scale, negated, power).dequantize()
        result.data = CastData(TypedArray(exact, float32), output)
        return
    smooth = None
    if scheme.smoothed:
        smooth = vectors["smooth"].reshape((-1, 1) if plan.smooths_rows else (1, -1))
    result.data = CastData(source, output)
    result.scaled = ScaledTensor(output, plan.blocks, scale, offset, -power if scheme.multiply else 1, smooth)
