"""`cast` and `estimate`: plan, tile, write the program, and run it."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec
from npusim.errors import Finding, UsageError, unknown_name
from npusim.files import parse_shape
from npusim.numerics import DType, Saturation, TypedArray, parse_mode, parse_type, typed
from npusim.operators.cast_program import cast_program
from npusim.operators.links import Plan, apply_links
from npusim.operators.options import device_and_tiling
from npusim.operators.overflow import overflow_rule
from npusim.operators.planner import vector_plan
from npusim.operators.quantisers import estimate_scaled
from npusim.operators.quantisers.scheme import names_a_scheme, refuse_scheme
from npusim.operators.stock import range_findings, shape_findings, stock_plan
from npusim.operators.tiling import Split, Tiler
from npusim.runtime import CastData, Device, Result

APIS = ("aclnn", "vector")


def cast(
    x: object,
    to: object,
    *,
    chip: ChipSpec = DEFAULT_CHIP,
    mode: str | None = None,
    api: str | None = None,
    saturate: bool | None = None,
    src: object = None,
    **tuning: Any,
) -> Result:
    """Simulate a whole cast operator on `x`: its bits, its cycles and its findings.

    `api="aclnn"`, the default, is the stock operator, which PyTorch calls. `api="vector"` is the Cast
    instruction or a chain planned to match `convert`, and is implied by passing `mode` or `saturate`.
    `tuning` takes `cores`, `tile`, `buffers`, `cache` and `icache`, and the switches `shortcuts`, `checked`,
    `strict` and `allow`.
    """
    refuse_scheme(to)
    source = typed(x, src).frozen()  # statistics are computed later, when the caller may have reused the array
    return _simulate(source.dtype, parse_type(to), source.shape, source, chip, mode, api, saturate, tuning)


def estimate(
    src: object,
    to: object,
    shape: int | str | Sequence[int],
    *,
    chip: ChipSpec = DEFAULT_CHIP,
    mode: str | None = None,
    api: str | None = None,
    saturate: bool | None = None,
    scale: object = None,
    **tuning: Any,
) -> Result:
    """The cycles that `cast` would give, or `quantize` if there is a `scale`, without data or memory for it."""
    if scale is not None or names_a_scheme(to):
        if api is not None or saturate is not None:
            raise UsageError("A scaled cast has one operator, which always saturates. Leave out api and saturate.")
        return estimate_scaled(parse_type(src), to, parse_shape(shape), scale, chip, mode, **tuning)
    for name in ("symmetric", "algorithm"):
        if tuning.pop(name, None) is not None:
            raise UsageError(f"The choice of {name} belongs to a scaled cast. Name a scale too, such as row.")
    return _simulate(parse_type(src), parse_type(to), parse_shape(shape), None, chip, mode, api, saturate, tuning)


def chosen_api(api: str | None, mode: str | None, saturate: bool | None) -> str:
    has_choices = mode is not None or saturate is not None
    name = ("vector" if has_choices else "aclnn") if api is None else str(api).strip().lower()
    if name not in APIS:
        raise unknown_name("api for a cast", api, APIS)
    if name == "aclnn" and has_choices:
        raise UsageError("aclnnCast takes no rounding mode and no saturation flag. Drop them, or use --api vector.")
    return name


def plan_cast(
    chip: Chip,
    src: DType,
    dst: DType,
    api: str | None = None,
    mode: str | None = None,
    saturate: bool | None = None,
) -> Plan:
    if chosen_api(api, mode, saturate) == "aclnn":
        return stock_plan(chip, src, dst)
    Saturation.of(saturate)  # refuses what the planner's cache could not hash
    return vector_plan(chip, src, dst, None if mode is None else parse_mode(mode), saturate)


def _simulate(
    src: DType,
    dst: DType,
    shape: tuple[int, ...],
    source: TypedArray | None,
    chip: ChipSpec,
    mode: str | None,
    api: str | None,
    saturate: bool | None,
    tuning: dict[str, Any],
) -> Result:
    device, tiling, checked = device_and_tiling(chip, tuning)
    plan = plan_cast(device.chip, src, dst, api, mode, saturate)
    findings = [Finding.of("inexact-range", plan.deviation)] if plan.deviation else []
    if chosen_api(api, mode, saturate) == "aclnn":
        findings += [
            *shape_findings(dst, shape),
            *(range_findings(device.chip, source, dst) if source else ()),
        ]
    return run_plan(device, plan, shape, source, findings, checked=checked, **tiling)


def run_plan(
    device: Device,
    plan: Plan,
    shape: tuple[int, ...],
    source: TypedArray | None = None,
    findings: Iterable[Finding] = (),
    *,
    cores: int | None = None,
    tile: int | None = None,
    buffers: int | None = None,
    checked: bool = False,
) -> Result:
    """Launch the operator for a plan on a device; without a `source`, only time it."""
    ledger = device.ledger()
    split = Tiler(device.chip, plan, buffers).split(math.prod(shape), cores, tile, ledger)
    program = cast_program(device.chip, plan, split, shape)
    x, y = program.tensors
    device.check_fits(x.nbytes + y.nbytes)
    for finding in findings:
        ledger.note(finding)
    gm = None
    if source is not None:
        data = source.to_bytes()
        padded = data if data.size == x.nbytes else np.pad(data, (0, x.nbytes - data.size))
        gm = {x.name: padded, y.name: np.zeros(y.nbytes, np.uint8)}
    result = device.launch(program, gm, ledger, checked)
    describe_cast(result, plan, split)
    if source is not None and gm is not None:
        result.data = CastData(source, TypedArray.from_bytes(gm[y.name], y.dtype, shape))
        result.convert = partial(apply_links, plan.links)
    return result


def describe_cast(result: Result, plan: Plan, split: Split) -> None:
    """Fills in what only a cast operator's result has."""
    result.chain, result.overflow = plan.chain, overflow_rule(plan)
    result.tiling = split.summary() if plan.engine == "aicore" else None
