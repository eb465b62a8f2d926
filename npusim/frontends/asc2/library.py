"""Functions of tiles that the vendor's compiler turns into library calls, or into several instructions."""

import math
from collections.abc import Callable
from typing import Any

from npusim.frontends.asc2.arithmetic import FLOATS, as_tile, common_shape, common_type, elementwise, mul
from npusim.frontends.asc2.masks import apply_mask
from npusim.frontends.asc2.shapes import issue_row, scalar_as
from npusim.frontends.asc2.tile import LocalTensor, check_type, tile_of
from npusim.isa import Operand
from npusim.jit.block import current_block
from npusim.jit.scalars import PlainValue, number_of
from npusim.jit.types import unwrapped
from npusim.kernel.errors import KernelRuntimeError
from npusim.numerics.formats import bfloat16, float32, int8, int16, int32


def _float_tile(value: Any, function: str) -> LocalTensor:
    check_type(function, tile_of(value, function).dtype, FLOATS)
    return tile_of(value, function)


def _library_call(function: str) -> Callable[[Any], Any]:
    def call(input: LocalTensor) -> LocalTensor:
        source, result = _float_tile(input, function).operand, LocalTensor.new(input.dtype, input.shape)
        issue_row(f"adv_{function}", result.operand, source, None, extent=result.size)
        apply_mask(current_block(), result)
        return result

    call.__name__ = call.__qualname__ = function
    return call


tanh, sin, cos, tan, sinh, cosh, log2 = map(_library_call, ("tanh", "sin", "cos", "tan", "sinh", "cosh", "log2"))
_erf_of_tile = _library_call("erf")


def erf(input: Any) -> Any:
    """Of a tile or a scalar."""
    if number_of(input) is None:
        return _erf_of_tile(input)
    value = PlainValue.of(input)
    return PlainValue(math.erf(value), value.dtype if value.dtype.is_float else float32)


def exp2(input: LocalTensor) -> LocalTensor:
    """It multiplies by ln 2 first, and so rounds twice."""
    factor = as_tile(math.log(2), _float_tile(input, "exp2").dtype, input.shape)
    exponent = elementwise("mul", input, factor)
    return elementwise("exp", exponent)


def rsqrt(input: LocalTensor) -> LocalTensor:
    """A root and then a division, so it rounds twice."""
    ones = as_tile(1.0, _float_tile(input, "rsqrt").dtype, input.shape)
    root = elementwise("sqrt", input)
    return elementwise("div", ones, root)


def pow(input: Any, other: Any) -> Any:
    """A square is one product."""
    dtype = common_type("pow", input, other)
    if not any(isinstance(value, LocalTensor) for value in (input, other)):
        return unwrapped(input) ** unwrapped(other)
    check_type("pow", dtype, (int8, int16, int32, *FLOATS))
    if isinstance(unwrapped(other), int | float) and unwrapped(other) == 2 and dtype is not int8:
        return mul(input, input)
    shape = common_shape("pow", input, other)
    base = as_tile(input, dtype, shape)
    exponent = as_tile(other, dtype, shape)
    sources, result = (base.operand, exponent.operand), LocalTensor.new(dtype, shape)
    issue_row("adv_power", result.operand, *sources, None, extent=result.size)
    apply_mask(current_block(), result)
    return result


def _rows(tile: LocalTensor, function: str) -> dict[str, int]:
    if tile.rank > 2:
        raise KernelRuntimeError(f"{function} takes a tile of rank 1 or 2, not {list(tile.shape)}. Reshape it.")
    return {"rows": math.prod(tile.shape[:-1]), "columns": tile.shape[-1]}


def _one_row(value: Any, like: LocalTensor, what: str) -> Operand:
    if (tile_of(value, what).size, value.dtype) != (like.shape[-1], like.dtype):
        raise KernelRuntimeError(f"{what} must be one row: {like.shape[-1]:,} elements of {like.dtype}, not {value!r}.")
    return tile_of(value, what).operand


def _scratch(tile: LocalTensor, tiles: int) -> Operand:
    return LocalTensor.new(tile.dtype, (tiles * tile.size,)).operand


def softmax(input: LocalTensor) -> LocalTensor:
    """Along the last axis, over the whole tile, so pad it with a very negative number. It takes one more tile of UB."""
    sizes, source = _rows(_float_tile(input, "softmax"), "softmax"), input.operand
    result = LocalTensor.new(input.dtype, input.shape)
    issue_row("adv_softmax", result.operand, None, None, source, _scratch(input, 1), **sizes)
    return result


def rms_norm(input: LocalTensor, gamma: LocalTensor, epsilon: Any) -> LocalTensor:
    """Each row over the root of its mean square plus `epsilon`, times `gamma`. It takes two more tiles of UB."""
    sizes = _rows(_float_tile(input, "rms_norm"), "rms_norm")
    sources = input.operand, _one_row(gamma, input, "rms_norm's gamma")
    result = LocalTensor.new(input.dtype, input.shape)
    epsilon = scalar_as(epsilon, input.dtype)
    issue_row("adv_rms_norm", result.operand, *sources, _scratch(input, 2), epsilon=epsilon, **sizes)
    return result


def layer_norm(
    input: LocalTensor, gamma: LocalTensor, beta: LocalTensor, epsilon: Any, output_rstd: bool = True
) -> tuple[LocalTensor, LocalTensor, LocalTensor]:
    """The result and, in float32 for each row, the mean and the reciprocal of the standard deviation.

    Without `output_rstd` the last is the variance, on the chips that heed it.
    """
    check_type("layer_norm", tile_of(input, "layer_norm").dtype, (*FLOATS, bfloat16))
    sizes = _rows(input, "layer_norm")
    sources = input.operand, _one_row(gamma, input, "layer_norm's gamma"), _one_row(beta, input, "layer_norm's beta")
    result = LocalTensor.new(input.dtype, input.shape)
    mean, spread = (LocalTensor.new(float32, (sizes["rows"],), role) for role in ("mean", "spread"))
    options = {"epsilon": scalar_as(epsilon, float32), "gives_variance": not output_rstd}
    issue_row("adv_layer_norm", result.operand, mean.operand, spread.operand, *sources, None, **sizes, **options)
    return result, mean, spread
