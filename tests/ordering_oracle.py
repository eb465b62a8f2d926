"""Races by brute force: sets of finished instructions, and sets of single bytes."""

from collections import defaultdict

from npusim.isa import Barrier, GetValue, SetFlag, WaitFlag


def touched(instruction):
    """For each memory, the bytes read and the bytes written, as bits of an integer."""
    found = defaultdict(lambda: [0, 0])
    for operand, writes, spans in instruction.accesses():
        for start, stop in spans.tolist():
            memory = operand.memory.name if operand.in_gm else None
            found[memory][writes] |= ((1 << stop - start) - 1) << operand.address() + start
    return found


def has_race(instructions):
    """For one block of straight-line code in which each wait comes after its set."""
    done_before = defaultdict(set)  # by pipe: what is complete before its next instruction starts
    started = defaultdict(set)
    raised = defaultdict(list)
    done_before_issue = set()  # what the scalar unit has waited for, and its loads, but not its stores
    bytes_of = [touched(instruction) for instruction in instructions]
    for index, instruction in enumerate(instructions):
        pipe = instruction.pipe
        done_before[pipe] |= done_before_issue
        if isinstance(instruction, SetFlag):
            raised[instruction.flag].append(done_before[pipe] | started[pipe])
        elif isinstance(instruction, WaitFlag):
            signalled = raised[instruction.flag].pop(0)
            done_before[pipe] |= signalled
            if pipe == "scalar":
                done_before_issue |= signalled
        elif isinstance(instruction, Barrier) and instruction.on:
            done_before[pipe] |= started[pipe]
        elif isinstance(instruction, Barrier):
            done_before_issue |= set(range(index))
        else:
            for earlier in set(range(index)) - done_before[pipe]:
                for memory, (read, written) in bytes_of[index].items():
                    read_earlier, written_earlier = bytes_of[earlier].get(memory, (0, 0))
                    if written & (read_earlier | written_earlier) or read & written_earlier:
                        return True
            started[pipe].add(index)
            if pipe in ("scalar", "vector"):
                done_before[pipe].add(index)
            if isinstance(instruction, GetValue):
                done_before_issue.add(index)
    return False
