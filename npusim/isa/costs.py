"""How rows are priced from a chip's `repeat_cycles`."""

from npusim.chips import Chip
from npusim.isa.banks import conflict_cycles
from npusim.isa.row import Cost, Form


def streaming_cost(form: Form, chip: Chip) -> Cost:
    """The usual cost: a start-up, then the listed cycles for each repeat, or the wait for UB's banks if longer."""
    listed = chip.repeat_cycles[form.row.key]
    startup = listed.startups * chip.vector_startup_cycles
    return Cost(startup + streaming_cycles(form, chip, listed.of(form.dtype)), listed.is_assumed)


def streaming_cycles(form: Form, chip: Chip, repeat_cycles: float) -> float:
    """An instruction that takes over a cycle a repeat hides that much of the wait for banks."""
    computing = form.repeats * repeat_cycles
    return max(computing, min(computing, form.repeats) + conflict_cycles(form, chip))


def sequence_cost(form: Form, chip: Chip, *rounds: int) -> Cost:
    """That of instructions with so many repeats each, whose addresses are not known."""
    key = form.row.key
    cycles = sum(chip.vector_cycles(key, form.dtype, repeats) for repeats in rounds)
    return Cost(cycles, chip.repeat_cycles[key].is_assumed)
