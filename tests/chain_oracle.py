"""Evaluates a chain from its spelling, with NumPy and `convert`, which other tests hold to exact arithmetic."""

import math

import numpy as np

import npusim
from tests import oracle
from tests.oracle import BITS, INTEGERS, PARTS
from tests.samples import as_input, codes_of

# One product for each architecture.
ARCHITECTURES = ("atlas-a2", "ascend-950", "atlas-inference", "atlas-training", "atlas-200i-a2")
ALWAYS_SATURATING = ("atlas-inference", "atlas-training", "atlas-200i-a2")


def converted(codes, src, dst, mode=None, saturate=None):
    return codes_of(npusim.convert(as_input(codes, src), dst, mode=mode, saturate=saturate), dst)


def as_the_chip_reads(product, codes, src, chain):
    """310P's Cast from float32 to float16 takes NaN for infinity, and so saturates it."""
    if product == "atlas-inference" and src == "float32" and any(step.startswith("cvt:float16") for step in chain[:1]):
        return np.where(np.isnan(codes.view(np.float32)), np.uint32(0x7F800000), codes)
    return codes


def software(code, dst, mode):
    """The float64 routine to float32 or bfloat16, for one code."""
    x = oracle.decode(code, "float64")
    if math.isnan(x) and (dst == "bfloat16" or code >> 29 & 0x7FFFFF):
        return {"float32": 0x7F800001, "bfloat16": 0x7F81}[dst]
    if not abs(x) < 2.0**128:
        x = math.copysign(math.inf, x)
    elif abs(x) < 2.0**-127:
        x = 0.0
    elif abs(x) < 2.0**-126:  # the fraction, without its hidden bit, becomes a subnormal's
        x = math.copysign(code % 2**52 * 2.0 ** (-52 - 126), x)
    return oracle.convert(int(np.float64(x).view(np.uint64)), "float64", dst, mode, False)


def evaluate(chain, codes, src, floats=False, integers=True):
    """`floats` and `integers` are the saturation flags."""
    for step in chain:
        codes, src = _step(step.split(":"), codes, src, floats, integers)
    return codes


def _step(words, codes, src, floats, integers):
    match words:
        case ["cvt", dst, mode, *flag]:
            saturate = flag == ["sat"] if flag else integers if dst in INTEGERS else floats
            return converted(codes, src, dst, mode, saturate), dst
        case ["soft", dst, mode, *_] if src == "float64" and dst not in INTEGERS:
            return np.array([software(code, dst, mode) for code in codes.tolist()], f"u{BITS[dst] // 8}"), dst
        case ["soft" | "cpu", dst, mode, *_]:
            return converted(codes, src, dst, mode), dst
        case ["deq", dst, *flag]:
            return converted(codes, src, dst, "rint", flag == ["sat"] if flag else floats), dst
        case ["low" | "ext", dst]:
            values = codes != 0 if src == "bool" else codes.view(src)
            return values.astype(f"u{max(1, BITS[dst] // 8)}") & 2 ** BITS[dst] - 1, dst
        case ["view", dst]:
            return codes, dst
        case ["copy"]:
            return codes, src
        case ["ne0"]:
            magnitude = codes if src in (*INTEGERS, "bool") else codes & 2 ** (BITS[src] - 1) - 1
            return (magnitude != 0).astype(np.uint8), "bool"
        case ["real"]:
            return codes_of(codes, PARTS[src])[0::2].copy(), PARTS[src]
        case ["imag0"]:
            dst = f"complex{2 * BITS[src]}"
            return codes_of(np.stack([codes, np.zeros_like(codes)], axis=1).reshape(-1), dst), dst
        case [op, *constant]:
            return _arithmetic(op, codes.view(src), *map(int, constant), saturate=floats).view(codes.dtype), src


def _arithmetic(op, x, k=0, *, saturate):
    with np.errstate(all="ignore"):
        y = {
            "add": lambda: x + k,
            "mul": lambda: x * k,
            "div": lambda: x / k,
            "mod": lambda: np.mod(x.astype(np.float64), k).astype(x.dtype),
            "and": lambda: x & k,
            "abs": lambda: np.abs(x),
            "min": lambda: np.minimum(x, k),
            "max": lambda: np.maximum(x, k),
        }[op]()
    return np.nan_to_num(y) if saturate and y.dtype == np.float16 else y
