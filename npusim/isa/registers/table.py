"""Every operation on registers, by name."""

from npusim.isa.registers import arithmetic, arranging, casts, memory

OPERATIONS = {each.name: each for family in (arithmetic, arranging, casts, memory) for each in family.OPERATIONS}
