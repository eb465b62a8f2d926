"""One `launch` block as a `Program`.

The core index and a loop's variable are kept symbolic, so that loops stay loops and cores stay in groups.
Where a value turns out to differ in some other way than a GM offset does, the range is halved and tried again.
"""

from collections.abc import Iterator, Sequence

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa import Buffer, Instruction, Tensor, round_up
from npusim.isa.operands import ub_overflow
from npusim.numerics import parse_type
from npusim.program import Group, Loop, Program
from npusim.program.program import MOST_BLOCKS
from npusim.trace.affine import CORE, Affine, Varies, fixed
from npusim.trace.limits import MOST_BUFFER_END, MOST_FIELD, MOST_ISSUED, MOST_ITERATIONS
from npusim.trace.scope import Scope, parsed
from npusim.trace.spelling import read_instruction
from npusim.trace.syntax import Statement
from npusim.trace.tokens import Mistake

_PERIODS = (1, 2, 3, 4)  # a loop that alternates between n buffers repeats itself every n iterations
Items = list[Instruction | Loop]


def too_much_work(column: int) -> Mistake:
    return Mistake(column, f"A trace runs at most {MOST_ISSUED:,} statements in all. Use larger tiles or less data.")


class LaunchBuilder:
    def __init__(self, launch: Statement, scope: Scope, chip: Chip, issued: int) -> None:
        """`issued` is how many statements the launches before this one run."""
        self.launch, self.chip, self.issued = launch, chip, issued
        self.overflow: Finding | None = None
        arguments = launch.line.arguments
        arguments.allow_only("blocks")
        given = arguments.named.get("blocks")
        self.blocks = given.integer(scope.variables, 0, MOST_BLOCKS, "a number of blocks") if given else 1
        self.scope = scope.inner("blocks", self.blocks)

    def program(self) -> Program:
        groups = [group for cores, body in self._sections() if cores for group in self._groups(cores, body)]
        tensors = tuple(memory for memory, _ in self.scope.memories.values() if isinstance(memory, Tensor))
        return Program(self.launch.line.name.name, tensors, tuple(groups))

    def _sections(self) -> Iterator[tuple[range, list[Statement]]]:
        common = [each for each in self.launch.body if each.line.keyword != "cores"]
        sections, covered = self.launch.body[len(common) :], 0
        if not sections:
            yield range(self.blocks), common
        for section in sections:
            with section.blamed():
                start, stop = section.line.arguments.values
                start.integer(self.scope.variables, covered, covered, "the first core that is left, in the range")
                least = self.blocks if section is sections[-1] else covered
                cores = range(covered, stop.integer(self.scope.variables, least, self.blocks, "an end"))
            yield cores, common + section.body
            covered = cores.stop

    def _groups(self, cores: range, body: list[Statement]) -> list[Group]:
        core = Affine.over(CORE, cores) if len(cores) > 1 else cores.start
        scope = Scope(self.scope.variables | {"core": core}, dict(self.scope.memories))
        before = self.issued
        try:
            items = self._run(body, scope, len(cores), len(cores))
        except Varies:
            self.issued, half = before, len(cores) // 2
            return self._groups(cores[:half], body) + self._groups(cores[half:], body)
        self._check_fit(body, scope)
        return [Group(cores, tuple(items))]

    def _run(self, body: Sequence[Statement], scope: Scope, times: int, outlook: int) -> Items:
        """This one pass stands for `times` runs of the body, out of the `outlook` that its loops promise."""
        items: Items = []
        for statement in body:
            keyword, column, name, arguments = statement.line
            try:
                self.issued += times
                if self.issued > MOST_ISSUED:
                    raise too_much_work(column)
                if keyword == "let":
                    scope.variables[name.text] = arguments.values[0].number(scope.variables)
                elif keyword == "buffer":
                    self._declare_buffer(statement, scope)
                elif keyword == "for":
                    items += self._for(statement, scope, times, outlook)
                elif keyword == "if":
                    holds = fixed(arguments.values[0].number(scope.variables))
                    chosen = statement.body if holds else statement.otherwise or []
                    items += self._run(chosen, scope.inner(), times, times)
                else:
                    items.append(read_instruction(keyword, arguments, scope, statement.where, self.chip))
            except Mistake as mistake:
                raise statement.error(mistake) from None
        return items

    def _for(self, loop: Statement, scope: Scope, times: int, outlook: int) -> Items:
        start, stop, *step = loop.line.arguments.values
        stride = step[0].integer(scope.variables, 1, MOST_FIELD, "a step") if step else 1
        values = range(start.integer(scope.variables), stop.integer(scope.variables), stride)
        if len(values) > MOST_ITERATIONS:
            raise Mistake(stop.column, f"A loop has at most {MOST_ITERATIONS:,} iterations, not {len(values):,}.")
        outlook *= max(1, len(values))
        if outlook * max(1, len(loop.body)) > MOST_ISSUED:
            raise too_much_work(stop.column)
        if not loop.body:
            return []
        if loop.holds("sync_all"):
            return self._unrolled(loop, values, scope, times, outlook)
        return self._rolled(loop, values, scope, times, outlook)

    def _unrolled(self, loop: Statement, values: range, scope: Scope, times: int, outlook: int) -> Items:
        name = loop.line.name.text
        return [item for each in values for item in self._run(loop.body, scope.inner(name, each), times, outlook)]

    def _rolled(self, loop: Statement, values: range, scope: Scope, times: int, outlook: int) -> Items:
        before, level = self.issued, scope.depth + 1
        for period in _PERIODS[: len(values) // 2]:
            count = len(values) // period
            progress = Affine.over(level, range(count)).times(period * values.step)
            try:
                body: Items = []
                for first in values[:period]:
                    inner = scope.in_loop(loop.line.name.text, progress.plus(Affine(first)))
                    body += self._run(loop.body, inner, times * count, outlook)
            except Varies as varies:
                self.issued = before
                if varies.level != level:
                    raise
            else:
                rest = self._unrolled(loop, values[count * period :], scope, times, outlook)
                return [Loop(count, tuple(body), loop.where), *rest] if body else rest
        if len(values) < 4 * len(_PERIODS):
            return self._unrolled(loop, values, scope, times, outlook)
        half = len(values) // 2
        first_half = self._rolled(loop, values[:half], scope, times, outlook)
        return first_half + self._rolled(loop, values[half:], scope, times, outlook)

    def _declare_buffer(self, statement: Statement, scope: Scope) -> None:
        _, _, name, arguments = statement.line
        arguments.allow_only("at", "bytes")
        if name.name in scope.memories:
            raise Mistake(name.column, f"Expected a new name, but {name.name!r} is already declared.")
        type_name, size = arguments.values
        dtype = parsed(type_name.column, parse_type, type_name.word("a type"))
        (count,) = size.items("one size in elements", 1)
        nbytes = round_up(dtype.nbytes(count.integer(scope.variables, 0, MOST_BUFFER_END, "a size")))
        address = max((round_up(buffer.address + buffer.nbytes) for buffer in _buffers(scope)), default=0)
        address, nbytes = (
            arguments.named[key].integer(scope.variables, 0, MOST_BUFFER_END) if key in arguments.named else usual
            for key, usual in (("at", address), ("bytes", nbytes))
        )
        if address + nbytes > MOST_BUFFER_END:
            raise Mistake(count.column, f"Expected buffers that end within {MOST_BUFFER_END:,} bytes; no UB is larger.")
        scope.memories[name.name] = Buffer(name.name, address, nbytes), dtype

    def _check_fit(self, body: list[Statement], scope: Scope) -> None:
        buffers = _buffers(scope)
        ends = [buffer.address + buffer.nbytes for buffer in buffers]
        if self.overflow or max(ends, default=0) <= self.chip.ub_bytes:
            return
        longest = max(buffer.nbytes * 8 // scope.memories[buffer.name][1].bits for buffer in buffers)
        tile = scope.variables.get("tile")
        size, what = (tile, "tile") if isinstance(tile, int) else (longest, "buffer")
        fitting = size * self.chip.ub_bytes // max(ends) // 32 * 32
        advice = f"With these buffers in proportion, the largest {what} that fits is {fitting:,} elements."
        declarations = (each for each in body if each.line.keyword == "buffer")
        first = next(each for each, end in zip(declarations, ends, strict=True) if end > self.chip.ub_bytes)
        self.overflow = ub_overflow(buffers, self.chip, advice, first.where)


def _buffers(scope: Scope) -> list[Buffer]:
    return [memory for memory, _ in scope.memories.values() if isinstance(memory, Buffer)]
