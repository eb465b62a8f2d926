"""A scheme on one chip and one shape: whose arithmetic it follows, and what the stock operator would object to."""

import math
from dataclasses import dataclass, replace

from npusim.chips import Chip
from npusim.chips.quantisers import TITLES
from npusim.errors import Finding, UsageError, refusal
from npusim.numerics import DType
from npusim.numerics.blocks import Blocks
from npusim.numerics.formats import float8_e8m0fnu, float32
from npusim.numerics.quantising import SCALE_RULES
from npusim.operators.quantisers.kernels import Kernel, stock_kernel
from npusim.operators.quantisers.scheme import Scheme
from npusim.operators.quantisers.support import modes_of, scheme_refusal

_RANKS = {"dynamic": range(2, 9), "block": range(2, 4), "mx": range(1, 8)}  # the axes that a stock operator takes


@dataclass(frozen=True)
class Plan:
    scheme: Scheme
    src: DType
    shape: tuple[int, ...]
    blocks: Blocks
    scale_shape: tuple[int, ...]
    kernel: Kernel
    rule: str | None  # a key of SCALE_RULES; None where the scales are given
    arithmetic: str  # a key of ARITHMETIC
    mode: str

    @property
    def scale_type(self) -> DType:
        return float8_e8m0fnu if self.scheme.kind == "mx" else float32

    @property
    def spans_cores(self) -> bool:
        """Whether the cores must meet to agree on a scale."""
        return self.scheme.kind == "tensor"

    @property
    def smooths_rows(self) -> bool:
        return self.scheme.kind == "column"

    @property
    def divides(self) -> bool:
        return self.scheme.operator in ("dynamic", "block", "static")

    @property
    def chain(self) -> list[str]:
        """The steps, spelt like those of a cast's chain."""
        scheme = self.scheme
        steps = ["smooth"] if scheme.smoothed else []
        if self.rule:
            steps.append("absmax" if scheme.symmetric else "minmax")
        scaling = ["div" if self.arithmetic in ("divide", "exact_divide") else "mul"]
        if not scheme.symmetric:
            scaling.insert(0 if scheme.operator == "anti" else 1, "add")
        return [*steps, *scaling, f"cvt:{scheme.dst}:{self.mode}"]

    @property
    def view(self) -> Blocks:
        """`blocks` as the kernel sees them. One with a single scale takes the tensor as flat."""
        if math.prod(self.blocks.grid) > 1 or self.scheme.smoothed:
            return self.blocks
        count = math.prod(self.shape)
        return Blocks(1, 1, count, 1, count)


def plan_scaled(chip: Chip, scheme: Scheme, src: DType, shape: tuple[int, ...]) -> tuple[Plan, list[Finding]]:
    """Raises if the chip lacks the scheme or the shape does not suit it."""
    if reason := scheme_refusal(chip, scheme, src):
        raise refusal("unsupported", reason)
    quantiser, title = chip.quantisers[scheme.operator], TITLES[scheme.operator]
    warnings = []
    if scheme.smoothed and quantiser.arithmetic == "half":
        scheme = replace(scheme, smoothed=False)
        warnings.append(f"{title} on {chip.name} ignores smoothing. Multiply the input by the factors first.")
    blocks, scale_shape = scheme.blocks(shape)
    if 4 in (src.bits, scheme.dst.bits):
        _check_pairs(scheme, shape)
    if src.name not in quantiser.sources.split():
        warnings.append(
            f"The stock {title} on {chip.name} refuses {src} input, so this is its arithmetic in a kernel of "
            "npusim's own. On a card, cast to a 16-bit type first."
        )
    elif scheme.kind == "mx" and src is float32 and (scheme.size != (32,) or shape[scheme.axis or 0] < 32):
        warnings.append(f"The stock {title} takes float32 only in blocks of 32, on an axis at least that long.")
    ranks = _RANKS.get(scheme.operator)
    if ranks and scheme.kind != "group" and len(shape) not in ranks:  # groups are reshaped into rows in any case
        warnings.append(
            f"The stock {title} takes from {ranks[0]} to {ranks[-1]} axes, not {len(shape)}. On a card, reshape first."
        )
    if scheme.kind == "static" and scheme.axis is not None:
        from_end = len(shape) - scheme.axis % max(1, len(shape))
        if from_end > quantiser.scale_axes:
            last = "the last axis" if quantiser.scale_axes == 1 else f"one of the last {quantiser.scale_axes} axes"
            warnings.append(f"The stock {title} on {chip.name} takes scales only along {last}. Transpose the input.")

    kernel = stock_kernel(chip, scheme, src, blocks)
    rule = _scale_rule(scheme, quantiser.arithmetic, kernel)
    arithmetic = SCALE_RULES[rule].arithmetic if rule else _static_arithmetic(scheme, quantiser.arithmetic)
    mode = modes_of(scheme, chip)[0] if scheme.mode in (None, "none") else str(scheme.mode)
    plan = Plan(scheme, src, shape, blocks, scale_shape, kernel, rule, arithmetic, mode)
    return plan, [Finding.of("portability", warning) for warning in warnings]


def _check_pairs(scheme: Scheme, shape: tuple[int, ...]) -> None:
    length = shape[-1] if shape else 1
    if scheme.kind == "group":
        length = scheme.size[0]
    if length % 2:
        raise UsageError(f"Four-bit elements are packed in pairs along a row, but one has {length:,}. Make that even.")


def _scale_rule(scheme: Scheme, arithmetic: str, kernel: Kernel) -> str | None:
    if scheme.kind == "static":
        return None
    if scheme.kind == "mx":
        return f"mx_{int(scheme.algorithm)}"
    if scheme.kind == "block":
        return "divide_block" if arithmetic == "divide" else "multiply_block"
    if not scheme.symmetric:
        return f"{arithmetic}_range"
    return "invert" if arithmetic == "multiply" and kernel.inverts else arithmetic


def _static_arithmetic(scheme: Scheme, arithmetic: str) -> str:
    if scheme.operator == "anti":
        return "restore_square" if scheme.sqrt_mode else "restore"
    if scheme.operator == "static":
        return "divide" if arithmetic == "divide" else "exact_divide"
    if scheme.sqrt_mode:
        return "multiply_square" if arithmetic == "divide" else "multiply_twice"
    return "multiply"
