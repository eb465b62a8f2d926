"""Scalar accesses through raw pointers, as C++ kernels make them. No compiler adds flags around these."""

from npusim.isa.scalar import GetValue, SetValue


class RawLoad(GetValue, frozen=True):
    @property
    def name(self) -> str:
        return "pointer load"


class RawStore(SetValue, frozen=True):
    @property
    def name(self) -> str:
        return "pointer store"
