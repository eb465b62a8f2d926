"""What aclnnCast accepts. The first phase and `check` both ask here."""

from collections.abc import Iterator

from npusim.chips import Chip
from npusim.frontends.aclnn.constants import ACLNN_ERR_INNER_TILING_ERROR, ACLNN_ERR_PARAM_INVALID
from npusim.frontends.aclnn.status import Failure
from npusim.numerics import DType
from npusim.numerics.formats import int4
from npusim.operators.stock import MOST_DIMENSIONS, stock_refusal


def needs_contiguous_input(src: DType, dst: DType) -> bool:
    return src.kind in ("bool", "complex") or src.bits == 4 or dst is int4


def cast_failures(
    chip: Chip,
    src: DType,
    dst: DType,
    shape: tuple[int, ...],
    contiguous: bool = True,
    out_contiguous: bool = True,
) -> Iterator[Failure]:
    """The rules that a call breaks. The first decides its status."""
    if not (chip.aclnn.takes(src, as_output=False) and chip.aclnn.takes(dst, as_output=True)):
        yield Failure(ACLNN_ERR_PARAM_INVALID, stock_refusal(chip, src, dst))
    if len(shape) > MOST_DIMENSIONS:
        cause = f"aclnnCast takes 0 to {MOST_DIMENSIONS} dimensions, not {len(shape)}. Merge some axes first."
        yield Failure(ACLNN_ERR_PARAM_INVALID, cause)
    if 0 in shape:
        return
    if chip.aclnn.route(src, dst) is None:
        yield Failure(ACLNN_ERR_PARAM_INVALID, stock_refusal(chip, src, dst))
    if not contiguous and needs_contiguous_input(src, dst):
        reason = "an int4 output" if dst is int4 else f"a {src} input"
        cause = f"With {reason}, aclnnCast takes no non-contiguous self. Make it contiguous first."
        yield Failure(ACLNN_ERR_PARAM_INVALID, cause)
    if not out_contiguous and dst is int4:
        yield Failure(ACLNN_ERR_PARAM_INVALID, "aclnnCast takes no non-contiguous int4 out. Make it contiguous.")
    if dst is int4 and (last := shape[-1] if shape else 1) % 2:
        cause = f"An int4 output needs an even last axis, but {last:,} is odd. Pad it by one element."
        yield Failure(ACLNN_ERR_INNER_TILING_ERROR, cause)
