"""Which engine and which steps aclnnCast uses for a pair."""

from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from npusim.errors import UsageError
from npusim.numerics import DType, parse_type
from npusim.numerics.chains import Step, parse_chain
from npusim.numerics.formats import float32


class Route(NamedTuple):
    """A chain in passes: the value goes back to UB between two passes, and stays in registers within one."""

    engine: Literal["aicore", "aicpu"]
    passes: tuple[tuple[Step, ...], ...]

    @property
    def steps(self) -> tuple[Step, ...]:
        return sum(self.passes, ())


class AclnnTables(Struct, frozen=True, eq=False, dict=True, forbid_unknown_fields=True):
    """aclnnCast's types, and rules of the form `"SOURCES > DESTINATIONS" = "CHAIN"`; the last match wins."""

    types: str = ""
    output_only_types: str = ""
    cpu_types: str = ""  # a pair of these without a rule falls back to the AI CPU
    cpu_copies: str = ""
    kernel_workspace_bytes: int = 0  # asked for by the kernel, and never touched
    reports: dict[str, str] = {}  # by type that the API page refuses: what cards are reported to do with it
    # Where torch_npu's operators launch other Casts here than usual: mixed-type-div (it needs none among floats),
    # scalar-add-widens (16 bits plus a scalar goes through float32) and host-converts-float8 (in any transfer).
    torch_traits: str = ""
    routes: dict[str, str] = {}
    guarantees: dict[str, tuple[float, float]] = {}  # the inputs for which the vendor promises the right value

    def takes(self, dtype: DType, *, as_output: bool) -> bool:
        return dtype.name in self.types.split() or (as_output and dtype.name in self.output_only_types.split())

    def route(self, src: DType, dst: DType) -> Route | None:
        if not (self.takes(src, as_output=False) and self.takes(dst, as_output=True)):
            return None
        if src is dst:
            return Route("aicpu" if src.name in self.cpu_copies.split() else "aicore", (parse_chain("copy", src),))
        if (src, dst) in self.chains:
            return _expand("aicore", self.chains[src, dst], src, dst)
        if {src.name, dst.name} <= set(self.cpu_types.split()):
            return _expand("aicpu", _cpu_chain(src, dst), src, dst)
        return None

    @cached_property
    def chains(self) -> dict[tuple[DType, DType], str]:
        return _by_pair(tuple(self.routes.items()))

    @cached_property
    def exact_ranges(self) -> dict[tuple[DType, DType], tuple[float, float]]:
        return _by_pair(tuple(self.guarantees.items()))


@lru_cache(maxsize=32)  # a sweep makes a chip for each point, all with the same rules
def _by_pair(rules: tuple[tuple[str, Any], ...]) -> dict[tuple[DType, DType], Any]:
    table: dict[tuple[DType, DType], Any] = {}
    for rule, value in rules:
        sources, arrow, destinations = (side.split() for side in rule.partition(">"))
        if not (sources and arrow and destinations):
            raise UsageError(f'The rule {rule!r} should look like "float32 float16 > int8".')
        table |= {(parse_type(src), parse_type(dst)): value for src in sources for dst in destinations}
    return table


def _expand(engine: Literal["aicore", "aicpu"], chain: str, src: DType, dst: DType) -> Route:
    passes, current = [], src
    for text in chain.replace("$", dst.name).split("|"):
        passes.append(parse_chain(text, current))
        current = passes[-1][-1].dst
    if current is not dst:
        raise UsageError(f"The route from {src} to {dst}, {chain!r}, ends in {current}.")
    return Route(engine, tuple(passes))


def _cpu_chain(src: DType, dst: DType) -> str:
    """A C++ cast on an Arm core: it saturates at 32 or 64 bits, and reaches 16-bit floats through float32."""
    if src is dst:
        return ""
    if src.part and dst.part:
        return f"cpu:{dst}:{'none' if dst.bits > src.bits else 'rint'}"
    if src.part:
        return f"real {_cpu_chain(src.part, dst)}"
    if dst.part:
        return f"{_cpu_chain(src, dst.part)} imag0"
    if dst.kind == "bool":
        return "ne0"
    if dst.is_integer and not src.is_float:
        return f"wrap:{dst}"
    if dst.is_integer:
        return f"cpu:{dst}:trunc" if dst.bits >= 32 else f"cpu:{dst.kind}32:trunc low:{dst}"
    if dst.bits == 16 and src is not float32:
        return f"{_cpu_chain(src, float32)} cpu:{dst}:rint"
    return f"cpu:{dst}:{'none' if src.bits < dst.bits else 'rint'}"
