"""A chip's casts gathered for reading: the layers of a stack are one module, and shapes are not told apart."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import reduce

from npusim.pytorch.log import Damage
from npusim.studies.audit.verdict import AuditedCast


@dataclass(frozen=True)
class Group:
    casts: list[AuditedCast]

    @property
    def count(self) -> int:
        return sum(each.count for each in self.casts)

    @property
    def time_us(self) -> float:
        return sum(each.time_us for each in self.casts)

    @property
    def wasted(self) -> int:
        return sum(each.wasted for each in self.casts)

    @property
    def wasted_us(self) -> float:
        return sum(each.wasted_us for each in self.casts)

    @property
    def damage(self) -> Damage:
        return reduce(Damage.plus, (each.damage for each in self.casts if each.damage), Damage())

    @property
    def modules(self) -> list[str]:
        """With `*` for the layers' numbers, where several have the same casts."""
        names = defaultdict(set)
        for each in self.casts:
            names[module_pattern(each.module)].add(each.module)
        return [_merged(own) for own in names.values()]


def _merged(names: set[str]) -> str:
    """layers.0.1 and layers.1.1 give layers.*.1."""
    columns = zip(*(name.split(".") for name in names), strict=True)
    return ".".join(parts[0] if len(set(parts)) == 1 else "*" for parts in columns)


def module_pattern(name: str) -> str:
    return re.sub(r"(?<=\.)\d+(?=\.|$)", "*", name)


def grouped(casts: Iterable[AuditedCast], key: Callable[[AuditedCast], Hashable]) -> list[Group]:
    """The costliest first; among those that take no time, the most frequent."""
    groups = defaultdict(list)
    for each in casts:
        groups[key(each)].append(each)
    return sorted(map(Group, groups.values()), key=lambda group: (-group.time_us, -group.count))


def by_module(casts: Iterable[AuditedCast]) -> list[Group]:
    return grouped(casts, lambda each: (module_pattern(each.module), each.src, each.dst, each.advice))


def by_line(casts: Iterable[AuditedCast]) -> list[Group]:
    return grouped(casts, lambda each: (each.location, each.library_line, each.src, each.dst, each.advice))
