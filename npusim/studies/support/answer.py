"""What `check` answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Verdict = Literal["native", "chain", "aicpu", "unsupported"]


@dataclass(frozen=True, eq=False, repr=False)
class Support:
    """What `check` answers. It is true if the cast is supported."""

    supported: bool
    """Whether the api takes the cast. For the api `vector`, that means in one instruction."""
    outlook: Verdict  # the verdict, as far as it is known without planning
    modes: list[str]
    """The rounding modes that the api has for this pair."""
    # Gives the chain and the reason. Planning a way round takes time, so it waits until one is asked for.
    explain: Callable[[], tuple[list[str], str]] = field(repr=False)
    remark: str = ""
    """What to know about the chip as a whole, if anything."""
    nearest: str | None = None
    """For a scheme that the chip lacks, the closest that it has."""

    @cached_property
    def _explanation(self) -> tuple[list[str], str]:
        return self.explain()

    @property
    def verdict(self) -> Verdict:
        """`native`, `chain` (several steps), `aicpu` or `unsupported`."""
        if self.supported or self.outlook != "chain":
            return self.outlook
        is_another_mode = self.modes and len(self.chain) == 1
        return "chain" if self.chain and not is_another_mode else "unsupported"

    @property
    def chain(self) -> list[str]:
        """The steps of the cast, or of the way round where the api `vector` has no instruction."""
        return self._explanation[0]

    @property
    def reason(self) -> str:
        """The answer in words, with any conditions and the way out."""
        return self._explanation[1]

    @property
    def engine(self) -> str | None:
        """`aicore` or `aicpu`; None if it is not supported."""
        if not self.supported:
            return None
        return "aicpu" if self.outlook == "aicpu" else "aicore"

    def __bool__(self) -> bool:
        return self.supported

    def __repr__(self) -> str:
        return f"<Support {self.verdict}: {self.reason}>"

    def to_dict(self) -> dict[str, Any]:
        names = "supported", "verdict", "engine", "chain", "modes", "reason", "remark"
        return {name: getattr(self, name) for name in names} | ({"nearest": self.nearest} if self.nearest else {})


def refused(reason: str, modes: Sequence[str] = ()) -> Support:
    return Support(False, "unsupported", list(modes), lambda: ([], reason))
