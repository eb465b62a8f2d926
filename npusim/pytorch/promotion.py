"""The Casts that aclnn operators launch inside themselves, where torch's dispatcher cannot see them.

The usual pattern casts each input to the promoted type at its own size, computes, and casts the result to the output's
type if that differs. `RULES` has a function for each operator.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from numbers import Number
from typing import Any, NamedTuple

import torch

from npusim.pytorch.card import is_host_scalar, tensors_in
from npusim.pytorch.log import Condition

HALVES = (torch.float16, torch.bfloat16)
_UNLESS_MIXED_DIV = Condition("mixed-type-div", present=False)
_IF_SCALAR_ADD_WIDENS = Condition("scalar-add-widens", present=True)
_MOST_COUNTED_IN_FLOAT32 = 2**24


class Inner(NamedTuple):
    """A Cast of `tensor` to `dtype`; or, for a result, from `dtype` into `tensor`."""

    tensor: torch.Tensor
    dtype: torch.dtype
    is_result: bool = False
    condition: Condition | None = None


class Operation(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: torch.Tensor


Rule = Callable[[Operation], Iterator[Inner]]


def _is_integral(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _split(operands: Any) -> tuple[list[torch.Tensor], list[Any]]:
    """The tensors on the card, and the scalars, which are converted on the host."""
    tensors = [each for each in tensors_in(*operands) if each.dim() or not is_host_scalar(each)]
    on_host = [each for each in tensors_in(*operands) if not any(each is tensor for tensor in tensors)]
    return tensors, [*on_host, *(each for each in operands if isinstance(each, Number))]


def _promoted(tensors: list[torch.Tensor], scalars: list[Any]) -> torch.dtype:
    """Unlike in torch, a 0-d tensor on the card counts as much as any other."""
    dtype = reduce(torch.promote_types, (each.dtype for each in tensors))
    for scalar in scalars:
        dtype = torch.result_type(torch.empty(1, dtype=dtype, device="cpu"), scalar)
    return dtype


def _usual(operands: Any, result: torch.Tensor | None, as_float: bool = False) -> Iterator[Inner]:
    tensors, scalars = _split(operands)
    if not tensors:
        return
    dtype = _promoted(tensors, scalars)
    if as_float and _is_integral(dtype):
        dtype = torch.float32
    for tensor in tensors:
        yield Inner(tensor, dtype)
    if result is not None:
        yield Inner(result, dtype, is_result=True)


def _arithmetic(operation: Operation) -> Iterator[Inner]:
    return _usual(operation.args[:2], operation.result)


def _of_tensors(operation: Operation) -> Iterator[Inner]:
    """Its scalars are options, such as an axis."""
    return _usual(tensors_in(*operation.args), operation.result)


def _of_floats(operation: Operation) -> Iterator[Inner]:
    return _usual(tensors_in(*operation.args), operation.result, as_float=True)


def _clamp(operation: Operation) -> Iterator[Inner]:
    return _usual(operation.args, operation.result)


def _comparison(operation: Operation) -> Iterator[Inner]:
    yield from _usual(operation.args[:2], None)
    yield Inner(operation.result, torch.bool, is_result=True)


def _where(operation: Operation) -> Iterator[Inner]:
    return _usual(operation.args[1:3], operation.result)


def _mul(operation: Operation) -> Iterator[Inner]:
    types = {each.dtype for each in _split(operation.args[:2])[0]}
    if any(types == {torch.float32, half} for half in HALVES):  # there are mixed-type kernels for these
        yield Inner(operation.result, torch.float32, is_result=True)
    else:
        yield from _arithmetic(operation)


def _add(operation: Operation) -> Iterator[Inner]:
    tensors, scalars = _split(operation.args[:2])
    alpha = operation.args[2] if len(operation.args) > 2 else operation.kwargs.get("alpha", 1)
    adds_scalar = len(tensors) == 1 and tensors[0].dtype in HALVES and _promoted(tensors, scalars) in HALVES
    if adds_scalar and not all(_is_representable(each, tensors[0].dtype) for each in (*scalars, alpha)):
        yield Inner(tensors[0], torch.float32, condition=_IF_SCALAR_ADD_WIDENS)
        yield Inner(operation.result, torch.float32, is_result=True, condition=_IF_SCALAR_ADD_WIDENS)
    elif alpha == 1:
        yield from _mul(operation)
    else:
        yield from _arithmetic(operation)


def _is_representable(scalar: Any, dtype: torch.dtype) -> bool:
    value = torch.tensor(float(scalar), dtype=torch.float32, device="cpu")
    return bool(value.to(dtype).float() == value)


def _div(operation: Operation) -> Iterator[Inner]:
    if operation.kwargs.get("rounding_mode"):
        yield from _arithmetic(operation)
        return
    tensors, scalars = _split(operation.args[:2])
    types = {each.dtype for each in tensors}
    has_kernel = types <= {torch.float32, *HALVES} or (types == {torch.int32} and not scalars)
    for inner in _usual(operation.args[:2], operation.result, as_float=True):
        yield inner._replace(condition=_UNLESS_MIXED_DIV) if has_kernel and not inner.is_result else inner


def _reduction(operation: Operation) -> Iterator[Inner]:
    """The whole input goes to the result's type first."""
    yield Inner(operation.args[0], operation.result.dtype)


def _sum(operation: Operation) -> Iterator[Inner]:
    x, result = operation.args[0], operation.result
    if x.dtype == torch.bool and result.dtype == torch.int64 and x.numel() < _MOST_COUNTED_IN_FLOAT32 * result.numel():
        yield Inner(x, torch.float32)
        yield Inner(result, torch.float32, is_result=True)
    else:
        yield from _reduction(operation)


def _norm(operation: Operation) -> Iterator[Inner]:
    if not operation.args[0].is_complex():
        yield from _reduction(operation)


_FAMILIES: dict[str, Rule] = {
    "add": _add,
    "mul": _mul,
    "div": _div,
    "where": _where,
    "sum": _sum,
    "mean prod cumsum cumprod nansum": _reduction,
    "norm linalg_vector_norm": _norm,
    "eq ne lt le gt ge": _comparison,
    "clamp clamp_min clamp_max": _clamp,
    "cat stack addcmul addcdiv lerp": _of_tensors,
    "sub rsub pow maximum minimum fmax fmin remainder fmod floor_divide": _arithmetic,
    "bitwise_and bitwise_or bitwise_xor": _arithmetic,
    "atan2 hypot xlogy logaddexp sqrt rsqrt reciprocal exp log log2 log10 log1p sin cos tanh sigmoid erf": _of_floats,
}
RULES = {name: rule for names, rule in _FAMILIES.items() for name in names.split()}


def inner_casts(rule: Rule, operation: Operation) -> list[Inner]:
    """Between equal types, and for empty tensors, nothing is launched."""
    if not operation.result.numel():
        return []
    return [each for each in rule(operation) if each.tensor.dtype != each.dtype and each.tensor.numel()]
