"""The tables of the calls that a program can make, and those that it can make anywhere.

A handler takes its caller, the source line and the call's arguments. What it returns is the answer, which the program
sees only if the call is the last of its batch.
"""

import signal
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar

import numpy as np

from npusim.cpp.errors import CrashError
from npusim.cpp.left_out import reason_for
from npusim.cpp.process import Child
from npusim.errors import Location, refusal
from npusim.frontends.aclnn.constants import ELEMENT_TYPES, aclDataType
from npusim.numerics import DType, decode, encode_scalar
from npusim.numerics.formats import float8_e8m0fnu

Handler = TypeVar("Handler", bound=Callable[..., Any])
TYPES_BY_NUMBER: dict[int, DType] = {**ELEMENT_TYPES, aclDataType.ACL_FLOAT8_E8M0: float8_e8m0fnu}
_HANDLER_FRAMES = 2  # the signal handler's and the system's
_CAUSES = {
    signal.SIGSEGV: "it used an address that is not its own, or ran out of stack",
    signal.SIGFPE: "it divided an integer by zero",
    signal.SIGABRT: "it called abort(), failed an assertion, or threw an exception that nothing caught",
}


class Answer(NamedTuple):
    value: int = 0
    payload: bytes = b""

    @classmethod
    def of(cls, returned: "Answer | int | None") -> "Answer":
        return returned if isinstance(returned, Answer) else cls(int(returned or 0))

    @classmethod
    def numbers(cls, *numbers: int) -> "Answer":
        """The status of success, with these."""
        return cls(0, struct.pack(f"<{len(numbers)}q", *numbers))


class Caller(Protocol):
    @property
    def child(self) -> Child: ...


class Calls(dict[str, Callable[..., Any]]):
    def named(self, *names: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update(dict.fromkeys(names, handler))
            return handler

        return register


ANYWHERE, ON_HOST, IN_KERNEL = Calls(), Calls(), Calls()


def type_of(number: int, where: Location | None = None) -> DType:
    if number not in TYPES_BY_NUMBER:
        raise refusal("unsupported", "This type is no element type of the vector unit. Use one that is.", where)
    return TYPES_BY_NUMBER[number]


@ANYWHERE.named("site")
def _note_site(caller: Caller, where: Location, number: int, frames: bytes) -> None:
    caller.child.sites[number] = caller.child.line_of(frames) or where


@ANYWHERE.named("catch up")
def _catch_up(caller: Caller, where: Location) -> None:
    """Its only purpose is the wait for an answer."""


@ANYWHERE.named("crashed")
def _crashed(caller: Caller, where: Location, number: int, frames: bytes) -> NoReturn:
    addresses = [address for (address,) in struct.iter_unpack("<Q", frames)]
    faulting = next(iter(addresses[_HANDLER_FRAMES:]), None)
    place = caller.child.line_of(frames, faulting) or caller.child.name
    cause = _CAUSES.get(signal.Signals(number), "it ran an instruction that the processor refused")
    raise CrashError(f"{place}: the program crashed ({signal.strsignal(number)}): {cause}.")


@ANYWHERE.named("assert")
def _failed_assertion(caller: Caller, where: Location, condition: str) -> NoReturn:
    raise CrashError(f"{where}: the assertion `{condition}` failed.")


@ANYWHERE.named("Trap")
def _trap(caller: Caller, where: Location) -> NoReturn:
    raise CrashError(f"{where}: the kernel called Trap().")


@ANYWHERE.named("exited")
def _exited(caller: Caller, where: Location) -> NoReturn:
    raise CrashError(f"{caller.child.name} called exit() inside a kernel, which the device cannot do. Use return.")


@ANYWHERE.named("stopped")
def _stopped(caller: Caller, where: Location) -> NoReturn:
    raise CrashError(f"{where}: the program cannot go on after this call.")


@ANYWHERE.named("unmodelled")
def unmodelled(caller: Caller, where: Location, name: str) -> NoReturn:
    raise refusal("unsupported", "npusim does not model {name}. {reason}.", where, name=name, reason=reason_for(name))


@ANYWHERE.named("decode")
def _decode(caller: Caller, where: Location, number: int, code: int) -> int:
    dtype = type_of(number)
    return int(decode(np.array([code % 2**dtype.bits], np.uint8), dtype).astype(np.float64).view(np.int64)[0])


@ANYWHERE.named("encode")
def _encode(caller: Caller, where: Location, number: int, value: float) -> int:
    return int(encode_scalar(value, type_of(number))[0])
