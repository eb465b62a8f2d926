"""Chains of steps, such as `cvt:int32:trunc low:int8`: their spelling and their values."""

from typing import NamedTuple

import numpy as np

from npusim.errors import UsageError, unknown_name
from npusim.numerics import arithmetic, routines
from npusim.numerics.conversion import convert_codes, encode_scalar, real_part, with_zero_imaginary
from npusim.numerics.formats import Array, DType, bool_, float16, int32, join_complex, parse_type
from npusim.numerics.modes import Saturation, effective_mode, parse_mode

_ROUNDING = ("cvt", "soft", "cpu", "emul")  # op:TYPE:MODE
_RETYPING = ("deq", "low", "ext", "view", "wrap")  # op:TYPE
_WITH_CONSTANT = ("add", "mul", "div", "mod", "and", "min", "max")  # op:NUMBER
_BARE = ("copy", "abs", "ne0", "real", "imag0")


class Step(NamedTuple):
    op: str
    src: DType
    dst: DType
    mode: str = "none"
    constant: int = 0

    def __str__(self) -> str:
        if self.op in _ROUNDING:
            return f"{self.op}:{self.dst}:{self.mode}"
        if self.op in _RETYPING:
            return f"{self.op}:{self.dst}"
        return f"{self.op}:{self.constant}" if self.op in _WITH_CONSTANT else self.op

    @property
    def keeps_bits(self) -> bool:
        return self.op in ("copy", "view")

    def apply(self, codes: Array, saturation: Saturation) -> Array:
        src, dst = self.src, self.dst
        saturate = saturation.governing(dst)
        match self.op:
            case "copy" | "view":
                return codes
            case "cvt" | "emul":
                return convert_codes(codes, src, dst, effective_mode(self.mode, src, dst), saturate)
            case "cpu":  # it knows nothing of the vector unit's flags
                return routines.on_cpu(codes, src, dst, effective_mode(self.mode, src, dst))
            case "soft":
                return routines.software(codes, src, dst, effective_mode(self.mode, src, dst))
            case "deq":
                return routines.dequantise(codes, 1.0, saturate)
            case "low" | "ext" | "ne0":
                return convert_codes(codes, src, dst)
            case "real":
                return real_part(codes, dst)
            case "imag0":
                return with_zero_imaginary(codes, dst)
            case "abs":
                return arithmetic.calculate("abs", src, codes, saturate=saturation.floats)
            case _:
                constant = np.broadcast_to(encode_scalar(self.constant, src), codes.shape)
                return arithmetic.calculate(self.op, src, codes, constant, saturate=saturation.floats)


def parse_chain(text: str, src: DType) -> tuple[Step, ...]:
    """The steps that `text` spells, starting from the type `src`."""
    steps: list[Step] = []
    for word in text.split():
        steps.append(_parse_step(word, steps[-1].dst if steps else src))
    if not steps:
        raise UsageError("A chain needs at least one step, such as cvt:float16:rint.")
    return tuple(steps)


def _parse_step(word: str, src: DType) -> Step:
    match word.lower().split(":"):
        case [op, name, mode] if op in _ROUNDING:
            step = Step(op, src, parse_type(name), parse_mode(mode))
        case ["wrap", name]:
            dst = parse_type(name)
            step = Step("low" if dst.bits < src.bits else "ext" if dst.bits > src.bits else "view", src, dst)
        case [op, name] if op in _RETYPING:
            step = Step(op, src, parse_type(name))
        case [op, number] if op in _WITH_CONSTANT and number.removeprefix("-").isdecimal():
            step = Step(op, src, src, constant=int(number[:21]))
        case ["ne0"]:
            step = Step("ne0", src, bool_)
        case ["real"]:
            step = Step("real", src, src.part or src)
        case ["imag0"]:
            step = Step("imag0", src, join_complex(src) if src.is_float and src.bits >= 16 else src)
        case [op] if op in _BARE:
            step = Step(op, src, src)
        case _:
            forms = [f"{op}:TYPE:MODE" for op in _ROUNDING] + [f"{op}:TYPE" for op in _RETYPING]
            raise unknown_name("step", word, [*forms, *(f"{op}:NUMBER" for op in _WITH_CONSTANT), *_BARE])
    if not _fits(step):
        raise UsageError(f"The step {word!r} cannot take {src}.")
    return step


def _fits(step: Step) -> bool:
    src, dst = step.src, step.dst
    match step.op:
        case "view":
            return src.bits == dst.bits
        case "low" | "ext" | "and":
            return dst.is_integer and not (src.is_float or src.part)
        case "div":  # a product with the reciprocal, which must be exact
            return src.is_float and step.constant > 0 and step.constant.bit_count() == 1
        case "deq":
            return (src, dst) == (int32, float16)
        case "real" | "imag0":
            return src is not dst and (dst.part or dst) is (src.part or src)
        case "soft":
            return src.bits == 64 and not (src.part or dst.part)
        case _:
            return step.op not in (*_WITH_CONSTANT, "abs") or not src.part
