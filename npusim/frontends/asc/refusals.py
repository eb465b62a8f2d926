"""Why a chip cannot do a scalar Cast or a ReinterpretCast. `npusim check` gives the same answers."""

from npusim.chips import Chip, products_where
from npusim.isa.instruction import offered_by
from npusim.numerics import DType


def scalar_cast_modes(chip: Chip, src: DType, dst: DType) -> tuple[str, ...]:
    return tuple(chip.scalar_casts.get(src.name, {}).get(dst.name, "").split())


def scalar_cast_refusal(chip: Chip, src: DType, dst: DType, mode: str | None = None) -> str | None:
    """None if the scalar unit can do it. No mode stands for any."""
    modes = scalar_cast_modes(chip, src, dst)
    if not modes:
        others = offered_by(products_where(lambda other: scalar_cast_modes(other, src, dst)))
        return f"{chip.name} has no scalar Cast from {src} to {dst}. {others}"
    if mode is not None and mode not in modes:
        return f"The scalar Cast from {src} to {dst} takes {', '.join(modes)}, but not {mode}."
    return None


def reinterpret_refusal(chip: Chip) -> str | None:
    """None if a GlobalTensor can be given another type."""
    if chip.reinterprets_global:
        return None
    others = offered_by(products_where(lambda other: other.reinterprets_global))
    return f"{chip.name} cannot reinterpret a GlobalTensor. Copy it to UB and reinterpret the LocalTensor. {others}"
