"""Rewrites loops without changing what they run."""

from collections.abc import Callable, Iterator
from functools import cache

from msgspec import structs

from npusim.isa import Instruction, Operand
from npusim.program.program import Body, Loop, written_out

_LONGEST_FLAT_BODY = 1024  # instructions


@cache
def operand_fields(kind: type[Instruction]) -> tuple[str, ...]:
    """The fields that can point into GM. Vector instructions have none."""
    return tuple(field.name for field in structs.fields(kind) if field.type is Operand)


def with_gm_operands(instruction: Instruction, change: Callable[[Operand], Operand]) -> Instruction:
    operands = {name: getattr(instruction, name) for name in operand_fields(type(instruction))}
    changed = {name: change(operand) for name, operand in operands.items() if operand.in_gm}
    return structs.replace(instruction, **changed) if changed else instruction


def one_iteration(body: Body, iteration: int, depth: int = 0) -> Body:
    """A loop's body as it runs in one iteration, ready to stand in the loop's place."""

    def placed(operand: Operand) -> Operand:
        steps = list(operand.steps)
        step = steps.pop(depth) if depth < len(steps) else 0
        return operand.moved(iteration * step).with_steps(steps)

    return tuple(
        structs.replace(item, body=one_iteration(item.body, iteration, depth + 1))
        if isinstance(item, Loop)
        else with_gm_operands(item, placed)
        for item in body
    )


def without_nesting(body: Body) -> Iterator[Instruction | Loop]:
    """The same work in loops that hold no loops. A loop with a short body is kept, and those within it unrolled."""
    for item in body:
        if not isinstance(item, Loop) or not any(isinstance(inner, Loop) for inner in item.body):
            yield item
        elif sum(count for _, count in written_out(item.body)) <= _LONGEST_FLAT_BODY:
            yield structs.replace(item, body=tuple(without_loops(item.body)))
        else:
            for iteration in range(item.count):
                yield from without_nesting(one_iteration(item.body, iteration))


def without_loops(body: Body) -> Iterator[Instruction]:
    for item in body:
        if isinstance(item, Loop):
            for iteration in range(item.count):
                yield from without_loops(one_iteration(item.body, iteration))
        else:
            yield item
