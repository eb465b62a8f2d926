"""What to do instead of a cast. What stops a chip comes first, then what is slow, then what is needless."""

from npusim.chips import Chip
from npusim.numerics import TYPES
from npusim.pytorch.log import Cast, Waste
from npusim.studies.audit.costs import Refusal
from npusim.studies.off_aicpu import way_round
from npusim.studies.profiled import Case


def advice_for(cast: Cast, chip: Chip, engine: str | None, refusal: Refusal | None, waste: Waste | None) -> str:
    if refusal:
        return _for_unsupported(cast, chip, refusal)
    if engine == "aicpu" and (way := way_round(Case(TYPES[cast.src], TYPES[cast.dst], cast.source.size), chip)):
        if way.src is way.dst and cast.src == "float64":  # such as NumPy's data
            return f"Convert it to {cast.dst} on the host, before it goes to the card."
        if cast.cause == "promotion" and cast.operator == "sum" and cast.dst == "int64":
            return "sum gives int64 unless it is told otherwise. Pass dtype=torch.int32, if that holds the total."
        old, new = (cast.dst, way.dst) if way.src.name == cast.src else (cast.src, way.src)
        return f"Use {new} for {old}, if it holds your values. That keeps the cast off the AI CPU."
    if waste:
        return for_waste(cast, waste)
    if cast.site.backward:
        return "This converts a gradient. It goes when the forward pass no longer mixes these types."
    if cast.of_weight and cast.cause != "explicit":
        return f"For inference, store the weight in {cast.dst}: model.to(torch.{cast.dst})."
    if not (cast.source.is_contiguous and cast.target.is_contiguous):
        return "Convert before transposing, slicing or expanding: a strided tensor costs further copies."
    return _for_cause(cast)


def _for_unsupported(cast: Cast, chip: Chip, refusal: Refusal) -> str:
    if refusal.lacking == "bfloat16" and "float16" in chip.aclnn.types.split():
        how = "Give autocast dtype=torch.float16" if cast.cause == "autocast" else "Use float16 for bfloat16"
        return f"{how}, and look for overflow with --check-data."
    if refusal.lacking:
        return f"Do without {refusal.lacking}, or choose a chip that has it."
    if not cast.scheme and chip.aclnn.types:
        src, dst = TYPES[cast.src], TYPES[cast.dst]
        for middle in (TYPES["float32"], TYPES["int32"]):
            if not chip.aclnn.route(src, dst) and chip.aclnn.route(src, middle) and chip.aclnn.route(middle, dst):
                return f"Convert to {middle} first."
    return refusal.reason


def for_waste(cast: Cast, waste: Waste) -> str:
    if waste == "weight":
        return f"The unchanged weight is converted again. Convert it once, before the loop, to {cast.dst}."
    if waste == "repeat":
        return f"The same tensor is converted again. Convert it to {cast.dst} once, and use that."
    trip = f"This undoes a cast from {cast.dst} to {cast.src}."
    if cast.src in TYPES and cast.dst in TYPES and TYPES[cast.src].bits <= TYPES[cast.dst].bits:
        return f"{trip} Drop both, unless the rounding is what you want."
    return f"{trip} Use the original tensor."


def _for_cause(cast: Cast) -> str:
    if cast.cause == "quantiser":
        return "Quantise a weight once, ahead of time: npusim quantize." if cast.of_weight else ""
    if cast.cause == "transfer":
        return "Without non_blocking=True, the host converts it."
    if cast.cause == "autocast":
        if cast.dst == "float32":
            return f"Autocast runs {cast.operator} in float32. If {cast.src} is enough, switch autocast off around it."
        return f"Autocast converts the input of {cast.operator}. Have the layer before it give {cast.dst}."
    if cast.cause == "promotion":
        if cast.condition and cast.condition.present:
            return "This chip adds a scalar in float32 unless the tensor's type holds it exactly. Round it first."
        return f"{cast.operator} converts this itself. Give its operands and its result one type."
    if cast.of_weight:
        return f"Load the weight as {cast.dst}, or convert it before it goes to the card."
    return f"Produce it in {cast.dst}, or go on in {cast.src} if that is precise enough."
