"""Turns operations and casts into the steps of a log: the memory that they touch, their waste and their damage."""

from collections.abc import Sequence

import torch

from npusim.pytorch.card import call, card, tensors_in
from npusim.pytorch.damage import damage_of
from npusim.pytorch.log import Cast, Log, Span, Step
from npusim.pytorch.memory import WORKSPACE, Memory
from npusim.pytorch.sites import Origin, Sites
from npusim.pytorch.tensor_types import type_name

NO_META_DATA = "Meta tensors have no data to check."


def _is_weight(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter) or isinstance(tensor._base, torch.nn.Parameter)


def _is_on_card(*tensors: torch.Tensor) -> bool:
    elsewhere = [each for each in tensors if not each.is_cpu]
    if not all(each.is_meta for each in elsewhere):  # a real card
        card.in_use = True
    return call.place == "card" or bool(elsewhere)


class LogWriter:
    """Writes to the log of every recording that is open."""

    def __init__(self, sites: Sites) -> None:
        self.logs: list[Log] = []
        self._sites, self._memory = sites, Memory()
        self._casts: dict[Cast, Cast] = {}  # so that a loop's equal casts share one record

    @property
    def checks_data(self) -> bool:
        return any(log.checks_data for log in self.logs)

    def operation(
        self, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor], most_read: int | None = None
    ) -> None:
        """It reads no more than `most_read` elements of each input."""
        reads = tuple(self._memory.read(each, most_read) for each in inputs if most_read != 0)
        writes = tuple(map(self._memory.write, outputs))
        self._append(Step(reads, writes, _is_on_card(*inputs, *outputs)))

    def copy(self, source: torch.Tensor, target: torch.Tensor) -> None:
        """One that launches no Cast. A transfer does not pass through L2."""
        read, written = self._memory.read(source), self._memory.write(target)
        if call.place != "transfer":
            self._append(Step((read,), (written,), _is_on_card(source)))

    def cast(
        self, cast: Cast, origin: Origin, source: torch.Tensor | None, target: torch.Tensor | None, itemsize: int = 0
    ) -> None:
        """A side that is None is the operator's temporary, with elements of `itemsize` bytes."""
        on_card = origin.place != "host" or _is_on_card(*tensors_in(source, target))
        if not (on_card or origin.site.line or origin.site.module):  # a library's thread that loads weights
            return
        read = written = Span(WORKSPACE, 0, cast.source.size * itemsize)
        waste = damage = None
        if source is not None:
            cast = cast._replace(of_weight=_is_weight(source))
            read = self._memory.read(source)
            if not cast.site.backward and not cast.scheme:
                waste = self._memory.note_conversion(source, cast.dst, cast.of_weight)
            if self.checks_data and not cast.scheme and type_name(source.dtype) == cast.src:
                damage = damage_of(source, cast.dst)
                if source.is_meta:
                    self.note(NO_META_DATA)
        if target is not None:
            is_plain = source is not None and not cast.scheme
            written = self._memory.write(target, cast.src if is_plain else None)
        self._append(Step((read,), (written,), on_card, self._casts.setdefault(cast, cast), waste, damage))

    def note(self, text: str) -> bool:
        """Whether it is new."""
        lacking = [log for log in self.logs if text not in log.notes]
        for log in lacking:
            log.notes[text] = self._sites.origin().site
        return bool(lacking)

    def _append(self, step: Step) -> None:
        for log in self.logs:
            log.steps.append(step)
            log.uses_card = card.in_use
